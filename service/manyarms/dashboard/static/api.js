// Calls the service. Addresses are relative, so a proxy may add a prefix.

import { parseJson } from "./format.js";

export const serviceUrl = new URL("..", import.meta.url).href;

const STORED_PROOF = `manyarms.proof ${serviceUrl}`;
const PATIENCE_MS = 30_000;
const proof = () => localStorage.getItem(STORED_PROOF) ?? "";

/** Who is signed in. It fires "ended" when the service no longer accepts the sign-in. */
export const session = Object.assign(new EventTarget(), { name: null, isAdmin: false });

/** A template tag that escapes the keys in a path. */
export const path = (parts, ...keys) => String.raw({ raw: parts }, ...keys.map(encodeURIComponent));

function address(route, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]));
  return Object.assign(new URL(route, serviceUrl), { search: new URLSearchParams(pairs) });
}

async function request(method, url, body, headers = { "x-manyarms-proof": proof() }) {
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(url, options).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.ok) return response.status === 204 ? null : parseJson(await response.text());
  const { status } = response;
  const { detail = `The service answered with status ${status}.` } = await response.json().catch(() => ({}));
  if (status === 401 && session.name) session.dispatchEvent(new Event("ended"));
  throw Object.assign(new Error(detail), { status });
}

export const get = (route, query) => request("GET", address(route, query));
export const post = (route, body) => request("POST", address(route), body);
export const patch = (route, body) => request("PATCH", address(route), body);
export const remove = (route) => request("DELETE", address(route));

/** For a link, which lets the browser write the file to disk as it arrives. */
export const downloadAddress = (route, query) => address(route, { ...query, proof: proof() });

export async function signIn(key) {
  if (/[^ -~]/.test(key)) throw new Error("A key has only plain letters, digits and signs.");
  const answer = await request("POST", address("session"), undefined, { authorization: `Bearer ${key}` });
  localStorage.setItem(STORED_PROOF, answer.proof);
  if (!(await resumeSession())) throw new Error("Signing in needs cookies. Allow them for this site.");
}

/** Whether this browser is signed in. */
export async function resumeSession() {
  const caller = proof() && await get("session").catch((error) => {
    if (error.status !== 401) throw error;
  });
  if (caller) Object.assign(session, { name: caller.name, isAdmin: caller.role === "admin" });
  return Boolean(caller);
}

/** Calls back when another tab signs in or out, which it does for this one too. */
export const onSignInElsewhere = (listener) =>
  addEventListener("storage", ({ key }) => key === STORED_PROOF && listener());

export function forgetSession() {
  localStorage.removeItem(STORED_PROOF);
  Object.assign(session, { name: null, isAdmin: false });
}
