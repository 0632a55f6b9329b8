// Views are functions from data to elements. Strings only ever become text nodes here, and the page's
// Content-Security-Policy forbids every way of turning one into markup.

export const byId = (id) => document.getElementById(id);

/** Makes an element. `selector` is a tag with classes, such as "span.quiet". Absent children are left out. */
export function html(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  for (const name of classes) element.classList.add(name);
  return fill(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) setAttribute(element, name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

function setAttribute(element, name, value) {
  // The policy refuses a style attribute, but not the object model.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** Gives `parent` these children, changing only what differs, so that focus, selected text and transitions survive. */
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else update(old, child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, wanted) {
  if (old instanceof Text) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  show(old, ...wanted.childNodes);
}

/** The children of one element, for lists that are long: an item is drawn again only if it has changed. */
export class List {
  #parent;
  #draw;
  #shown = new Map();

  constructor(parent, draw) {
    this.#parent = parent;
    this.#draw = draw;
  }

  /** Each item has a `key` of its own, and all that `draw` needs. */
  show(items) {
    const previous = this.#shown;
    this.#shown = new Map();
    for (const item of items) {
      const content = JSON.stringify(item);
      const old = previous.get(item.key);
      previous.delete(item.key);
      if (old && old.content !== content) update(old.element, this.#draw(item));
      this.#shown.set(item.key, { content, element: old?.element ?? this.#draw(item) });
    }
    for (const { element } of previous.values()) element.remove();
    let next = this.#parent.firstChild;
    for (const { element } of this.#shown.values()) {
      if (element === next) next = next.nextSibling;
      else this.#parent.insertBefore(element, next);
    }
  }
}

/** Marks the button of a switch that has this value. */
export function press(group, value) {
  for (const button of group.children) button.setAttribute("aria-pressed", button.value === value);
}

/** Where a key moves the cursor in a list of `length` items, or undefined if it does not. */
export function move(event, index, length, page) {
  if (hasModifier(event) || length === 0) return undefined;
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: length, Home: -length }[event.key];
  return step && clamp(index + step, 0, length - 1);
}

export const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
