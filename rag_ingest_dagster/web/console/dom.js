// Builds elements. A string child is always a text node, so nothing that users wrote can become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return show(node, children);
}

export function show(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Gives the node an `update(...data)` that draws only when the data differs, so that polling keeps focus and selection. */
export function live(node, draw) {
  let last;
  node.update = (...data) => {
    const seen = JSON.stringify(data);
    if (seen !== last) show(node, draw(...data));
    last = seen;
  };
  return node;
}
