import { session } from "../api.js";
import { layerText, shareText, targetingText } from "../format.js";
import { editEnrolment } from "../forms/enrolment.js";
import { button, card, facts } from "../parts.js";

export function enrolmentCard(experiment) {
  const { traffic, layer, targeting } = experiment;
  const within = layer ? ` in its range, which is ${shareText(traffic * (layer.to - layer.from))} of all` : "";
  return card("Who takes part",
    session.isAdmin && button("Edit", () => editEnrolment(experiment), "", { "aria-label": "Edit who takes part" }),
    facts({
      Traffic: `${shareText(traffic)} of users${within}`,
      Layer: layer ? layerText(layer) : "None",
      Targeting: targetingText(targeting) || "Everyone",
    }));
}
