// The dialog with code to paste. Stored keys cannot be read back, so it offers to issue one.

import { post } from "../api.js";
import { html, update } from "../dom.js";
import { copyable, name, note, toggle } from "../parts.js";
import { form, openDialog } from "./dialog.js";
import { text } from "./fields.js";
import { SNIPPETS } from "./snippets.js";

const { div } = html;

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
    return form({
      fields: [role === "browser" && text("origin", "Your site", {
        type: "url", required: true, placeholder: "https://shop.example",
      })],
      action: `Fill in a new ${role} key`,
      async submit({ origin }) {
        const name = `${role} ${new Date().toISOString()}`;
        issued[role] = await post("keys", { name, role, origins: origin && [new URL(origin).origin] });
        show(snippet);
        code.querySelector("button").focus();
      },
    });
  }

  show(experiment.reward.type === "binary" ? SNIPPETS["Web page"] : SNIPPETS.Python);
  openDialog("Connect your site", tabs, keyStep, code).classList.add("roomy");
}
