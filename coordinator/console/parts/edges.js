// `<graph-edges edges="JSON">` draws lines between the steps beside it, wherever they are laid out.

import { svg } from "../dom.js";

/** @typedef {{from: string, to: string, lit: boolean}} Edge */

const CLEARANCE = 7;

class GraphEdges extends HTMLElement {
  static observedAttributes = ["edges"];
  #resizes = new ResizeObserver(() => this.#draw());

  connectedCallback() {
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  attributeChangedCallback() {
    if (this.isConnected) queueMicrotask(() => this.#draw());
  }

  #draw() {
    const origin = this.getBoundingClientRect();
    /** @type {Map<string | null, DOMRect>} */
    const boxes = new Map();
    for (const step of this.parentElement?.querySelectorAll("[data-step]") ?? []) {
      const { x, y, width, height } = step.getBoundingClientRect();
      boxes.set(
        step.getAttribute("data-step"),
        new DOMRect(x - origin.x, y - origin.y, width, height),
      );
    }
    const columns = [...Map.groupBy(boxes.values(), (box) => box.left).values()];
    /** @type {Edge[]} */
    const edges = JSON.parse(this.getAttribute("edges") ?? "[]");
    const paths = edges
      .sort((a, b) => Number(a.lit) - Number(b.lit))
      .map(({ from, to, lit }) => {
        const [start, end] = [boxes.get(from), boxes.get(to)];
        return start && end && svg("path", { class: lit && "lit", d: route(start, end, columns) });
      });
    this.replaceChildren(svg("svg", { "aria-hidden": "true" }, paths));
  }
}

/**
 * A line from one box to another, which passes between the boxes in its way.
 * @param {DOMRect} start
 * @param {DOMRect} end
 * @param {DOMRect[][]} columns From left to right.
 */
function route(start, end, columns) {
  const middle = (/** @type {DOMRect} */ box) => box.top + box.height / 2;
  let [x, y] = [start.right, middle(start)];
  if (start.left === end.left) {
    const shift = Math.sign(end.top - y) * 12;
    return `M${x},${y + shift} C${x + 18},${y + shift} ${x + 18},${middle(end) - shift} ${x},${middle(end) - shift}`;
  }
  let path = `M${x},${y}`;
  /** @type {(left: number, height: number, right: number) => void} */
  const reach = (left, height, right) => {
    path += ` C${(x + left) / 2},${y} ${(x + left) / 2},${height} ${left},${height} H${right}`;
    [x, y] = [right, height];
  };
  for (const column of columns.filter(([box]) => start.left < box.left && box.left < end.left)) {
    const isFree = (/** @type {number} */ height) =>
      column.every((box) => height <= box.top - CLEARANCE || height >= box.bottom + CLEARANCE);
    const gaps = column.flatMap((box) => [box.top - CLEARANCE, box.bottom + CLEARANCE]);
    const detour = (/** @type {number} */ height) =>
      Math.abs(height - y) + Math.abs(height - middle(end));
    const heights = [y, middle(end), ...gaps].filter(isFree);
    const best = heights.reduce((a, b) => (detour(b) < detour(a) - 1 ? b : a));
    reach(column[0].left, best, column[0].right);
  }
  reach(end.left, middle(end), end.left);
  return path;
}

customElements.define("graph-edges", GraphEdges);
