// Runs manyarms experiments in a web page. See docs/websites.md.
(() => {
  "use strict";

  // A second copy, from a tag manager or a swapped body, would count each slot again.
  if (window.manyarms?.fill) return;

  const script = document.currentScript;
  const settings = script.dataset;
  const service = settings.url ? settings.url.replace(/\/?$/, "/") : script.src;
  const timeout = Number(settings.timeout) || 800;
  const warn = (problem) => console.warn("manyarms:", problem);

  // Requests. Plain text and a key in the address spare them a preflight.

  const address = (path) => new URL(`${path}?key=${settings.key}`, new URL(service, location));

  async function post(path, body, options) {
    const response = await fetch(address(path), {
      method: "POST", body: JSON.stringify(body), credentials: "omit", ...options,
    });
    const answer = await response.json();
    if (!response.ok) throw answer.detail;
    return answer;
  }

  // This outlives the page. sendBeacon is second best, since under a strict referrer policy
  // it hides the origin that the key is bound to.
  async function beacon(path, body) {
    if ("keepalive" in Request.prototype) return post(path, body, { keepalive: true });
    navigator.sendBeacon(address(path), JSON.stringify(body));
    return { results: [] };
  }

  const ask = (path, body) => post(path, body, { signal: AbortSignal.timeout(timeout) });

  // Calls made in the same turn share one request. One that fails gives null.
  function batched(send, path) {
    let requests, answer;
    return async (request) => {
      if (!requests) {
        const batch = (requests = []);
        answer = Promise.resolve().then(() => {
          requests = null;
          return send(path, { requests: batch }).catch(warn);
        });
      }
      const index = requests.push(request) - 1;
      const result = (await answer)?.results[index];
      if (!result?.error) return result ?? null;
      warn(result.error.detail);
      return null;
    };
  }

  // The visitor's id, which exists only once it has been asked for.

  const STORED_ID = "manyarms.visitor";
  let visitorId = storage("getItem");

  function storage(method, value) {
    try {
      return localStorage[method](STORED_ID, value);
    } catch {
      return null; // The visitor has turned storage off.
    }
  }

  function remember() {
    const digits = Array.from(crypto.getRandomValues(new Uint8Array(32)), (byte) => byte % 16);
    visitorId ??= `v_${digits.map((digit) => digit.toString(16)).join("")}`;
    storage("setItem", visitorId);
    return visitorId;
  }

  function forget() {
    visitorId = null;
    storage("removeItem");
  }

  // The promise API.

  const sendChoice = batched(ask, "choose/batch");
  const sendSeen = batched(beacon, "seen/batch");
  const sendReward = batched(beacon, "reward/batch");
  const naming = (decision) => ({ decision_id: decision.decision_id ?? decision });

  function pageContext() {
    try {
      return JSON.parse(settings.context ?? "{}");
    } catch {
      warn("data-context is not JSON, so it is left out.");
    }
  }

  function choice(experiment, options) {
    const context = { ...pageContext(), ...options?.context };
    const known = Object.keys(context).length > 0;
    return { experiment, user_id: visitorId, ...options, context: known ? context : undefined };
  }

  const choose = async (experiment, options) => sendChoice(choice(experiment, options));
  const seen = async (decision) => decision && sendSeen(naming(decision));
  const reward = async (decision) => decision && sendReward({ ...naming(decision), reward: 1 });

  async function rank(experiment, count, options) {
    const answer = await ask("rank", { ...choice(experiment, options), count }).catch(warn);
    return answer?.decisions ?? [];
  }

  // Slots: the elements that have data-manyarms.

  const WAITING = "[data-manyarms]:not([data-manyarms-arm])";
  const taken = new WeakSet();
  const decisionOf = new WeakMap();
  const counted = new WeakSet();
  // For each experiment, the decision that a goal rewards: of a ranking, the highest one seen.
  const credited = new Map();

  const decisionsOnPage = (experiment) =>
    Array.from(document.querySelectorAll("[data-manyarms]"), (slot) => decisionOf.get(slot))
      .filter((decision) => decision?.experiment === experiment);

  const watcher = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      watcher.unobserve(target);
      const decision = decisionOf.get(target);
      if (counted.has(decision)) continue;
      counted.add(decision);
      seen(decision);
      const highest = decisionsOnPage(decision.experiment).find((each) => counted.has(each));
      credited.set(decision.experiment, highest ?? decision);
    }
  });

  const isWebAddress = (text) =>
    /^https?:$/.test(Object.assign(document.createElement("a"), { href: text }).protocol);

  function show(slot, payload) {
    if (["string", "number"].includes(typeof payload)) slot.textContent = payload;
    for (const kind of ["text", "href", "src", "alt"]) {
      const marker = `data-manyarms-${kind}`;
      for (const element of [slot, ...slot.querySelectorAll(`[${marker}]`)]) {
        if (!element.hasAttribute(marker) || element.closest("[data-manyarms]") !== slot) continue;
        const value = payload?.[element.getAttribute(marker)];
        if (value == null) continue;
        if (kind === "text") element.textContent = value;
        else if (kind === "alt" || isWebAddress(value)) element.setAttribute(kind, value);
      }
    }
  }

  function isOnShow(slot) {
    const { top, width, height } = slot.getBoundingClientRect();
    return width + height > 0 && top < innerHeight && getComputedStyle(slot).visibility !== "hidden";
  }

  // What the visitor has had time to read is not swapped under their eyes.
  function settle(slot, decision, deadline) {
    const late = decision && performance.now() > deadline && isOnShow(slot);
    if (late) warn(`${decision.experiment} came too late, so the page keeps its own content.`);
    slot.dataset.manyarmsArm = decision && !late ? decision.arm : "";
    if (!decision || late) return;
    show(slot, decision.payload);
    decisionOf.set(slot, decision);
    watcher.observe(slot);
  }

  // Slots that join a page agree with those that it has: the same arm, or in a ranking other arms.
  async function decide(experiment, slots) {
    const present = decisionsOnPage(experiment);
    if (!slots.some((slot) => "manyarmsRank" in slot.dataset)) {
      return Array(slots.length).fill(present[0] ?? await choose(experiment, { defer: true }));
    }
    const exclude = present.length ? present.map(({ arm }) => arm) : undefined;
    return rank(experiment, slots.length, { defer: true, exclude });
  }

  async function fill(start) {
    const slots = [...document.querySelectorAll(WAITING)].filter((slot) => !taken.has(slot));
    slots.forEach((slot) => taken.add(slot));
    const experiments = new Set(slots.map((slot) => slot.dataset.manyarms));
    await Promise.all(Array.from(experiments, async (experiment) => {
      const group = slots.filter((slot) => slot.dataset.manyarms === experiment);
      const decisions = await decide(experiment, group);
      group.forEach((slot, index) => settle(slot, decisions[index], start + timeout));
    }));
  }

  // Slots and goals may hold each other. A goal in a slot of its own experiment means that slot.
  function onClick(event) {
    if (event.button > 1) return;
    const around = event.composedPath().filter((node) => node instanceof Element);
    const own = around.map((element) => decisionOf.get(element)).filter(Boolean);
    const goals = around.map((element) => element.getAttribute("data-manyarms-reward"));
    const reached = goals.map((goal) => own.find((each) => each.experiment === goal) ?? credited.get(goal));
    const acts = around.some((element) => element.matches("a[href], button, [type=submit], [type=button]"));
    new Set(acts ? [...reached, ...own] : reached).forEach((decision) => reward(decision));
  }

  // Ahead of the body, slots can still be hidden before anyone has seen them.
  if (!document.body && document.adoptedStyleSheets) {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(`${WAITING} { animation: manyarms ${timeout}ms }
      @keyframes manyarms { from, to { visibility: hidden } }`);
    document.adoptedStyleSheets.push(sheet);
  }

  if ("remember" in settings) remember();
  addEventListener("click", onClick, true);
  addEventListener("auxclick", onClick, true);

  const start = () => fill(performance.getEntriesByType("navigation")[0]?.responseStart ?? 0);
  if (document.readyState !== "loading") start();
  else document.addEventListener("readystatechange", start, { once: true });

  window.manyarms = {
    choose, rank, seen, reward, remember, forget,
    fill: () => fill(performance.now()),
    get visitorId() { return visitorId; },
  };
})();
