// The dialog with code to paste. Stored keys cannot be read back, so it offers to issue one.

import { get, post, session } from "../api.js";
import { html, update } from "../dom.js";
import { copyable, name, note, toggle } from "../parts.js";
import { form, openDialog } from "./dialog.js";
import { text } from "./fields.js";
import { SNIPPETS } from "./snippets.js";

const { div } = html;
const LONGEST_NAME = 120;

async function unusedName(wanted) {
  const taken = new Set((await get("keys")).keys.map((key) => key.name));
  const stem = [...wanted].slice(0, LONGEST_NAME).join("").trim();
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem} ${number}`;
  return name;
}

export function connect(experiment) {
  const issued = {};
  const [tabs, keyStep, code] = [div({}), div({ class: "key-step" }), div({})];

  function show(snippet) {
    const key = issued[snippet.role];
    update(tabs, toggle("Language", SNIPPETS, snippet, show));
    keyStep.replaceChildren(key
      ? note("The code holds the new key ", name(key.name), ", which cannot be shown again.")
      : keyForm(snippet));
    update(code, copyable(snippet.write(experiment, key?.key ?? `YOUR_${snippet.role.toUpperCase()}_KEY`)));
  }

  function keyForm(snippet) {
    const { role } = snippet;
    if (!session.managesKeys) return note(`Your key cannot issue others. Ask for a ${role} key.`);
    return form({
      fields: [role === "browser" && text("origin", "Your site", {
        type: "url", required: true, placeholder: "https://shop.example",
      })],
      action: `Fill in a new ${role} key`,
      async submit({ origin }) {
        const site = origin && new URL(origin);
        const name = await unusedName(site ? `Website ${site.host}` : `Backend for ${experiment.key}`);
        issued[role] = await post("keys", { name, role, origins: site && [site.origin] });
        show(snippet);
        code.querySelector("button").focus();
      },
    });
  }

  show(experiment.reward.type === "binary" ? SNIPPETS["Web page"] : SNIPPETS.Python);
  openDialog("Connect your site", tabs, keyStep, code).classList.add("roomy");
}
