import { computed, shallowRef, toValue, watch, type MaybeRefOrGetter } from "vue";
import { watchSlot } from "./watch";

/** Bind `slot` to an element, and render the decision in it, or your own content if null. */
export function useSlot<Payload>(experiment: MaybeRefOrGetter<string>) {
  const element = shallowRef<Element | null>(null);
  const latest = shallowRef<Manyarms.Decision<Payload> | null>(null);
  const ref = (node: unknown) => { element.value = node as Element | null; };
  watch(element, (node, _, onCleanup) => {
    if (node) onCleanup(watchSlot<Payload>(node, (next) => { latest.value = next; }));
  });
  return {
    slot: computed(() => ({ ref, "data-manyarms": toValue(experiment), "data-manyarms-manual": "" })),
    decision: computed(() => (latest.value?.experiment === toValue(experiment) ? latest.value : null)),
  };
}
