// Calls the service. Addresses are relative, so a proxy may add a prefix.

import { parseJson } from "./format.js";

export const serviceUrl = new URL("..", import.meta.url).href;

const STORED_PROOF = `manyarms.proof ${serviceUrl}`;
const TIMEOUT_MS = 30_000;
const PROBE_AFTER_MS = 1_500;
const PROBE_TIMEOUT_MS = 3_000;
const proof = () => localStorage.getItem(STORED_PROOF) ?? "";

/** Who is signed in. It fires "ended" when the service no longer accepts the sign-in. */
const SIGNED_OUT = { name: null, experiments: null, isAdmin: false, mayExport: false, managesKeys: false };

export const session = Object.assign(new EventTarget(), SIGNED_OUT);

/** A template tag that escapes the keys in a path. */
export const path = (parts, ...keys) => String.raw({ raw: parts }, ...keys.map(encodeURIComponent));

function address(route, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]));
  return Object.assign(new URL(route, serviceUrl), { search: new URLSearchParams(pairs) });
}

let probe;

/** Tells a service that hangs from one that is working on a large answer. */
const isAlive = () => (probe ??= fetch(address("health"), { signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) })
  .then(() => true, () => false)
  .finally(() => (probe = null)));

/** An error has the API's `status` and `code`, and is `temporary` if trying again may help. */
async function request(method, url, body, { headers = { "x-manyarms-proof": proof() }, skipBody } = {}) {
  const ending = new AbortController();
  const signal = AbortSignal.any([ending.signal, AbortSignal.timeout(TIMEOUT_MS)]);
  // A change is given its full time, since giving up would leave its outcome unknown.
  const watch = method === "GET" && setInterval(async () => (await isAlive()) || ending.abort(), PROBE_AFTER_MS);
  let response, text;
  try {
    response = await fetch(url, { method, headers, body: JSON.stringify(body), signal });
    if (response.ok && skipBody) ending.abort();
    else text = await response.text();
  } catch {
    throw Object.assign(new Error("The service cannot be reached."), { temporary: true });
  } finally {
    clearInterval(watch);
  }
  if (response.ok) return text ? parseJson(text) : null;
  const { status } = response;
  const isProblem = response.headers.get("content-type") === "application/problem+json";
  const { code, detail = `The service answered with status ${status}.` } = isProblem ? JSON.parse(text) : {};
  // A request that was under way during a new sign-in says nothing about that one.
  const isOfThisSignIn = headers.authorization || headers["x-manyarms-proof"] === proof();
  if (status === 401 && session.name && isOfThisSignIn) session.dispatchEvent(new Event("ended"));
  throw Object.assign(new Error(detail), { status, code, temporary: status >= 500 || status === 429 });
}

export const get = (route, query) => request("GET", address(route, query));
export const post = (route, body) => request("POST", address(route), body);
export const patch = (route, body) => request("PATCH", address(route), body);
export const remove = (route) => request("DELETE", address(route));

/** For a link, which lets the browser write straight to disk. A link hides a failure, so it is tried first. */
export async function downloadAddress(route, query) {
  await request("GET", address(route, query), undefined, { skipBody: true });
  return address(route, { ...query, proof: proof() });
}

export async function signIn(key) {
  if (/[^ -~]/.test(key)) throw new Error("A key has only plain letters, digits and signs.");
  const headers = { authorization: `Bearer ${key}` };
  const answer = await request("POST", address("session"), undefined, { headers });
  localStorage.setItem(STORED_PROOF, answer.proof);
  if (!(await resumeSession())) throw new Error("Signing in needs cookies. Allow them for this site.");
}

/** Whether this browser is signed in. */
export async function resumeSession() {
  const caller = proof() && await get("session").catch((error) => {
    if (error.status !== 401) throw error;
  });
  if (!caller) return false;
  const { name, role, experiments } = caller;
  const isAdmin = role === "admin";
  Object.assign(session, { name, experiments, isAdmin, mayExport: role !== "read", managesKeys: isAdmin && !experiments });
  return true;
}

/** Calls back when another tab signs in or out, which it does for this one too. */
export const onSignInElsewhere = (listener) =>
  addEventListener("storage", ({ key }) => key === STORED_PROOF && listener());

export function forgetSession() {
  localStorage.removeItem(STORED_PROOF);
  Object.assign(session, SIGNED_OUT);
}
