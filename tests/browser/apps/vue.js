// One component for every product, as behind a router's /p/:id.
import { createApp, createSSRApp, ref } from "vue";
import { useSlot } from "../../../examples/frameworks/vue";

const Product = {
  setup() {
    const id = ref(1);
    const next = () => history.pushState(null, "", `/p/${++id.value}`);
    return { id, next, sale: ref(true), ...useSlot("hook") };
  },
  template: `
    <h1 data-manyarms="ad"><b v-if="sale">Sale: </b>Product {{ id }}{{ sale ? "!" : "" }}</h1>
    <h2 :data-manyarms="'only-' + id">Own {{ id }}</h2>
    <h3 v-bind="slot">{{ decision?.payload ?? "Own" }}</h3>
    <button id="join" data-manyarms-reward="ad">Join</button>
    <button id="sale" @click="sale = !sale">{{ sale ? "on" : "off" }}</button>
    <button id="next" @click="next">Next</button>`,
};

window.mount = () => createApp(Product).mount("#app");
window.hydrate = () => {
  createSSRApp({ template: `<h1 data-manyarms="ad">Own</h1>` }).mount("#app");
  window.hydrated = true;
};
