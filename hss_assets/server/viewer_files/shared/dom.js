// Every node is made here, and a string always becomes a text node.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

/** Attributes named `on…` are listeners. Children may be nested lists; `null` and `false` are left out. */
export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);

export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...present(children));
  if (focused) parent.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus();
}

export const loading = (text = "Loading") => h("p", { class: "loading" }, text);

export const note = (...children) => h("p", { class: "note" }, children);

/** An error that `isFinal` would only come again. */
export const problem = (error, retry) =>
  h(
    "p",
    { class: "problem", role: "alert" },
    error.message,
    " ",
    retry && !error.isFinal && h("button", { class: "link", onclick: retry }, "Try again"),
  );

export const swatch = (colour) => h("span", { class: "swatch", style: `background: ${colour}` });

export const options = (pairs, chosen) =>
  pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text));

/** A button whose failure is told beside it, where "Try again" repeats it. */
export function action(text, act, attributes) {
  const outcome = h("div");
  const button = h("button", { ...attributes, onclick: run }, text);
  async function run() {
    fill(outcome);
    button.disabled = true;
    try {
      await act();
    } catch (error) {
      fill(outcome, problem(error, run));
    }
    button.disabled = false;
  }
  return h("div", { class: "action" }, button, outcome);
}

/** Returns `show(produce)`, which puts what `produce` resolves to in `parent`, unless a later call overtook it. */
export function slot(parent) {
  let latest = 0;
  return async function show(produce) {
    const turn = ++latest;
    parent.setAttribute("aria-busy", "true");
    if (!parent.firstChild) fill(parent, loading());
    const content = await produce().catch((error) => problem(error, () => show(produce)));
    if (turn !== latest) return;
    fill(parent, content);
    parent.removeAttribute("aria-busy");
  };
}

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (isPresent(value)) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

const present = (children) => children.flat(Infinity).filter(isPresent);
