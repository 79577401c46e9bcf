import { signIn } from "../api.js";
import { html } from "../dom.js";
import { form } from "../forms/dialog.js";
import { text } from "../forms/fields.js";
import { note } from "../parts.js";

const { code, div, h1 } = html;

export function signInPage(notice, onSignedIn) {
  const key = text("key", "API key", {
    type: "password", required: true, autofocus: true, autocomplete: "current-password",
  });
  async function submit(values) {
    await signIn(values.key);
    onSignedIn();
  }
  return {
    title: "Sign in",
    view: () => div({ class: "card sign-in" },
      h1({}, "Sign in"),
      note("An admin key can change things. A read key can only look."),
      form({ fields: [key], action: "Sign in", submit, notice }),
      note("New here? Your first key is in the file ", code({}, "manyarms.key"),
        " beside the database, unless you set ", code({}, "MANYARMS_ADMIN_KEY"), ".")),
  };
}
