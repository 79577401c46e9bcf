// Remembering and forgetting a visitor, at any time and from any tab.

function remember() {
  if (!visitorId()) createVisitorId();
  onVisitorChange();
  return visitorId();
}

function forget() {
  clearStorage();
  onVisitorChange();
}

function onVisitorChange() {
  if (!visitorId()) return lastSeen.clear();
  // The arms on show go first, since a sticky experiment keeps the first that it is given.
  for (const { decision } of slots) assign(decision?.decision_id);
  for (const [experiment, id] of lastSeen) {
    assign(id);
    if (!stored(`seen.${experiment}`)) store(`seen.${experiment}`, id);
  }
}
