// Which features of visitors and of arms matter.

import { card, meter, name, note, table } from "../parts.js";

const AFFECTS = { choice: "Who gets what", reward: "How much is earned", nothing: "Nothing so far" };

export function featuresCard({ features }) {
  if (features.length === 0) return null;
  const strongest = Math.max(...features.map(({ effect }) => effect)) || 1;
  const columns = [
    { label: "Feature", kind: "subject", cell: (feature) => name(feature.name) },
    { label: "Affects", cell: ({ affects }) => AFFECTS[affects] },
    { label: "How strongly", kind: "wide", cell: ({ effect }) => meter(effect / strongest) },
    { label: "In words", kind: "prose", cell: ({ summary }) => note(summary) },
  ];
  return card("Which features matter", note("Estimates, not verdicts"), table(columns, features));
}
