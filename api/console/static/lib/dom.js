// The only way that text enters the page: as text nodes, with hidden characters spelled out.

import { escapes, HIDDEN_IN_LINE, visible } from "./text.js";

export function textNodes(text, hidden = HIDDEN_IN_LINE) {
  const mark = (run) => h("mark.escape", { title: "A character that does not show" }, escapes(run));
  return text.split(hidden).map((part, index) => (index % 2 ? mark(part) : new Text(part)));
}

/** Replaces an element's children. Lists are flattened, and null and booleans are left out. */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child == null || typeof child === "boolean") continue;
    for (const node of child instanceof Node ? [child] : textNodes(String(child))) fragment.append(node);
  }
  element.replaceChildren(fragment);
  return element;
}

function builder(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    element.classList.add(...classes);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (value == null || value === false) continue;
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name === "value") element.value = value;
      else element.setAttribute(name, value === true ? "" : visible(String(value)));
    }
    return fill(element, children);
  };
}

/** h("a.big", {href, onclick}, "text", child). The attributes are optional. */
export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
