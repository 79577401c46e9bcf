// Slots: the elements that have data-manyarms. Decisions belong to the page view, not to
// elements, and update() makes the document agree with them whenever either changes.

// Another script that also insists on its content must not lock the page up.
const MOST_REWRITES = 50;

// A slot's `decision` is undefined while it waits, and null if it keeps its own content.
let slots = [];
const slotOf = new WeakMap();
// The callbacks that render the slots which have data-manyarms-manual.
const renderers = new WeakMap();

// `draws` has each experiment's decisions, and whether more are on their way.
let view = {};
const route = () => location.pathname + (/^#[!/][^?]*/.exec(location.hash) ?? "");

const slotsOf = (experiment) => slots.filter((slot) => slot.experiment === experiment);
const isWaiting = (slot) => slot.decision === undefined;
const isManual = ({ element }) => "manyarmsManual" in element.dataset;
const canRender = (slot) => !isManual(slot) || renderers.has(slot.element);

function render(slot) {
  const { element, decision } = slot;
  const isHidden = isWaiting(slot) && slot.mayHide && slot.waited < timeout;
  const wanted = [
    [element, "data-manyarms-hidden", isHidden ? "" : null],
    [element, "data-manyarms-arm", isWaiting(slot) ? null : decision?.arm ?? ""],
    [element, "data-manyarms-decision", decision?.decision_id ?? null],
    ...(decision && !isManual(slot) ? payloadEdits(element, decision.payload) : []),
  ];
  if (edit(slot, wanted) && decision && ++slot.rewrites > MOST_REWRITES) {
    warn(`The page keeps rewriting a slot of ${slot.experiment}, so it keeps its own content.`);
    settle(slot, null);
  }
}

function settle(slot, decision) {
  slot.decision = decision;
  render(slot);
  notify(slot.element);
}

// Later, since a framework may be in the middle of rendering.
function notify(element) {
  queueMicrotask(() => renderers.get(element)?.(slotOf.get(element)?.decision ?? null));
}

function release(slot) {
  edit(slot, []);
  slotOf.delete(slot.element);
  notify(slot.element);
}

// `waited` is given for a slot that was in the page before the script, and so may be on show.
function register(element, waited) {
  if (slotOf.has(element)) release(slotOf.get(element));
  const { manyarms: experiment, manyarmsDecision: id } = element.dataset;
  // A copy of a filled slot, as in Turbo's cache or a carousel, has lost its own content. So it
  // stays with the decision that it shows.
  const isCopy = decisionsById.get(id)?.experiment === experiment;
  const slot = {
    element, experiment, isCopy,
    decision: isCopy ? decisionsById.get(id) : undefined,
    mayHide: !waited || !isOnShow(element),
    waited: waited ?? 0, viewed: 0, rewrites: 0, edits: [],
  };
  slotOf.set(element, slot);
  measure(element);
  return slot;
}

function findSlots(waited) {
  const isNewView = view.route !== route();
  if (isNewView) view = { route: route(), draws: new Map() };
  const staying = new Set();
  for (const slot of slots) {
    const { element, experiment } = slot;
    // One that has left stays as it is, because Turbo may be about to copy it.
    if (!element.isConnected) intersectionObserver.unobserve(element);
    else if (element.dataset.manyarms !== experiment || (isNewView && !slot.isCopy)) release(slot);
    else staying.add(slot);
  }
  // A new query may be a filter or another page. It is another page if the slots were replaced.
  for (const [experiment, { query }] of view.draws) {
    const stays = slotsOf(experiment).some((slot) => staying.has(slot));
    if (query !== location.search && !stays) view.draws.delete(experiment);
  }
  slots = all("[data-manyarms]").map((element) =>
    (staying.has(slotOf.get(element)) ? slotOf.get(element) : register(element, waited)));
}

// The parser gets a tick to reach further slots, which can then share a request. A single choice
// does not wait for a script, which may block the page. A ranking is best drawn whole.
function awaitsParser({ element, waited }, isRanked) {
  if (document.readyState !== "loading" || waited) return false;
  const follows = (node) => element.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
  return isRanked || !all("script").some(follows);
}

// The slots of an experiment get the same decision, or in a ranking one each.
async function decide(experiment) {
  if (!view.draws.has(experiment)) view.draws.set(experiment, { decisions: [], query: location.search });
  const draw = view.draws.get(experiment);
  const group = slotsOf(experiment);
  const isRanked = group.some(({ element }) => "manyarmsRank" in element.dataset);
  const shown = group.map((slot) => slot.decision).filter(Boolean);
  const known = [...new Set([...shown, ...draw.decisions])];
  const free = known.filter((decision) => !shown.includes(decision));
  const lacking = [];
  for (const slot of group.filter(isWaiting)) {
    const decision = isRanked ? free.shift() : known[0];
    if (!decision && !slot.asked) lacking.push(slot);
    else if (!decision && !draw.pending) settle(slot, null);
    else if (decision && canRender(slot)) settle(slot, decision);
  }
  if (!lacking.length || draw.pending || awaitsParser(lacking[0], isRanked)) return;

  for (const slot of lacking) slot.asked = true;
  draw.pending = isRanked
    ? extendRanking(experiment, known, lacking.length)
    : ask(experiment, { defer: true });
  draw.decisions.push(...await draw.pending);
  draw.pending = null;
  update();
}

function update(waited) {
  findSlots(waited);
  slots.forEach(render);
  for (const slot of slots.filter(isWaiting)) {
    // What the visitor has had time to read is not swapped under their eyes.
    if (slot.waited < timeout || !isOnShow(slot.element)) continue;
    warn(`${slot.experiment} came too late, so the page keeps its own content.`);
    settle(slot, null);
  }
  new Set(slots.filter(isWaiting).map((slot) => slot.experiment)).forEach(decide);
  reachLoadGoals();
  keepTicking();
}

// A router may change the address before it replaces the old page's slots, which need no new
// decisions. It gets until the next frame.
function onMutation() {
  if (view.route === route()) update();
  else requestAnimationFrame(() => update());
}

async function fill() {
  update();
  const isDone = () => !slots.some(isWaiting);
  const answers = Promise.all(Array.from(view.draws.values(), (draw) => draw.pending));
  const waiting = timedOut(isDone);
  await Promise.race([waiting, answers.then(() => isDone() || waiting)]);
}

function watch(element, renderer) {
  renderers.set(element, renderer);
  notify(element);
  queueMicrotask(() => update());
  return () => {
    if (renderers.get(element) === renderer) renderers.delete(element);
  };
}
