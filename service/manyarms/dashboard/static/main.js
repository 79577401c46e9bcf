// Signs in, and picks the page that the address names.

import { forgetSession, onSignInElsewhere, remove, resumeSession, session, signIn } from "./api.js";
import { html, update } from "./dom.js";
import { show } from "./live.js";
import { experimentPage } from "./pages/experiment.js";
import { keysPage } from "./pages/keys.js";
import { listPage } from "./pages/list.js";
import { signInPage } from "./pages/sign-in.js";
import { button, name } from "./parts.js";

const { a, span } = html;
const place = () => new URLSearchParams(location.hash.slice(1));

function route(notice) {
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  const address = place();
  const atKeys = address.has("keys") && session.isAdmin;
  update(document.querySelector("nav"), session.name && navigation(atKeys));
  if (!session.name) return show(signInPage(notice, route));
  if (address.has("experiment")) return show(experimentPage(address.get("experiment")));
  return show(atKeys ? keysPage() : listPage());
}

const navigation = (atKeys) => [
  a({ href: "#/", "aria-current": !atKeys && "page" }, "Experiments"),
  session.isAdmin && a({ href: "#keys", "aria-current": atKeys && "page" }, "Keys"),
  a({ href: "docs" }, "API"),
  span({ class: "who" }, name(session.name), !session.isAdmin && " (read only)"),
  button("Sign out", signOut, "quiet"),
];

// The cookie is of no use without the page's proof, so this works while the service is away too.
async function signOut() {
  await remove("session").catch(() => {});
  leave();
}

function leave(notice) {
  forgetSession();
  route(notice);
}

// A link may bring a key after the #, a part of the address that browsers never send.
async function arrive() {
  const address = place();
  const key = address.get("key");
  address.delete("key");
  if (key) history.replaceState(null, "", `#${address}`);
  try {
    if (key) await signIn(key);
    else if (!session.name) await resumeSession();
  } catch (error) {
    return route(error.message);
  }
  route();
}

session.addEventListener("ended", () => leave("Your sign-in has ended, or its key was revoked."));
onSignInElsewhere(() => location.reload());
addEventListener("hashchange", arrive);
arrive();
