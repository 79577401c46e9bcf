// Builds and updates elements. A string always becomes text, never markup.

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit"];

const builders = (create) => new Proxy({}, {
  get: (_, tag) => (attributes, ...children) => {
    const element = create(tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (HANDLERS.includes(name)) element[name] = value;
      else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
    }
    element.append(...asNodes(children));
    return element;
  },
});

/** `html.p({ class: "note" }, "text", child)`, and likewise for any other tag. */
export const html = builders((tag) => document.createElement(tag));
export const svg = builders((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

// An absent child leaves an empty text, so that its siblings keep their places when it appears.
const asNodes = (children) =>
  children.flat(Infinity).map((child) => (child instanceof Node ? child : new Text(child || "")));

/** Changes only what differs, which preserves focus, scrolling, selections and typed text. */
export function update(parent, ...children) {
  const current = [...parent.childNodes];
  const wanted = asNodes(children);
  wanted.forEach((node, index) => {
    if (!current[index]) parent.append(node);
    else if (identity(current[index]) !== identity(node)) current[index].replaceWith(node);
    else if (node instanceof Element) updateElement(current[index], node);
    else if (current[index].data !== node.data) current[index].data = node.data;
  });
  current.slice(wanted.length).forEach((node) => node.remove());
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;

function updateElement(element, wanted) {
  for (const name of element.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
  for (const name of HANDLERS) element[name] = wanted[name];
  update(element, ...wanted.childNodes);
}
