// Shows the figures of the part of a chart that is pointed at or tapped. A phone shows no <title>.

import { svg, update } from "../dom.js";

const DISTANCE = 16;
const panel = document.querySelector("#readout");

export const readout = (x, width, lines) =>
  svg.rect({ class: "readout", x, width, height: 100, "data-figures": lines.join("\n") });

function follow({ target, clientX, clientY }) {
  update(panel, target.dataset?.figures);
  if (!panel.textContent) return;
  const { width, height } = panel.getBoundingClientRect();
  const left = Math.min(clientX - width / 2, document.documentElement.clientWidth - width - DISTANCE);
  // Above the pointer if there is room, where no finger covers it.
  const top = clientY > height + DISTANCE ? clientY - height - DISTANCE : clientY + DISTANCE;
  panel.style.translate = `${Math.max(DISTANCE, left)}px ${top}px`;
}

for (const event of ["pointermove", "pointerup"]) addEventListener(event, follow);
for (const event of ["scroll", "hashchange"]) addEventListener(event, () => update(panel));
