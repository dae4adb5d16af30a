// Views build elements, and show() changes the page only where it differs from them. So a refresh
// does not flicker, and focus, selection and scrolling stay as they were. Strings become text
// nodes: there is no way here to turn one into markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path"]);
const EVENTS = ["onclick", "onkeydown", "onpointermove", "onpointerleave"];

const isPresent = (value) => value !== undefined && value !== null && value !== false;

// h("p.muted", { title }, "text", [more]). The attributes may be left out. `style` is an object,
// and `key` tells an element from its siblings when rows come and go.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const { style = {}, key, class: more, ...others } = attributes;
  element.classList.add(...[...classes, more].filter(Boolean));
  element.key = key;
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(others)) {
    if (EVENTS.includes(name)) element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...rest.flat(Infinity).filter(isPresent));
  return element;
}

export const byId = (id) => document.getElementById(id);

export function show(id, ...children) {
  updateChildren(byId(id), h("div", children));
}

// How far across the element that handles it a pointer event is, from 0 to just under 1.
export function shareAcross(event) {
  const box = event.currentTarget.getBoundingClientRect();
  return Math.min(Math.max((event.clientX - box.left) / box.width, 0), 0.9999);
}

function updateChildren(parent, wanted) {
  const keys = new Set([...wanted.childNodes].map((node) => node.key));
  for (const node of [...parent.childNodes]) {
    if (node.key !== undefined && !keys.has(node.key)) node.remove();
  }
  let next = parent.firstChild;
  for (const node of [...wanted.childNodes]) {
    let old = next;
    if (node.key !== undefined) while (old && old.key !== node.key) old = old.nextSibling;
    const reusable = old && old.key === node.key && old.nodeName === node.nodeName;
    if (reusable) update(old, node);
    if (reusable && old === next) next = next.nextSibling;
    else parent.insertBefore(reusable ? old : node, next);
  }
  while (next) {
    const unwanted = next;
    next = next.nextSibling;
    unwanted.remove();
  }
}

function update(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's policy forbids setting a style as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of EVENTS) old[name] = wanted[name];
  updateChildren(old, wanted);
}
