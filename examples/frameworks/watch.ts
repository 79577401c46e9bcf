/** `manyarms.watch` for code that may run before the script has loaded. */
export function watchSlot<Payload>(
  slot: Element,
  render: (decision: Manyarms.Decision<Payload> | null) => void,
): () => void {
  let stopped = false;
  let stop: (() => void) | undefined;
  window.manyarmsReady ??= [];
  window.manyarmsReady.push((manyarms) => {
    if (!stopped) stop = manyarms.watch(slot, render);
  });
  return () => {
    stopped = true;
    stop?.();
  };
}
