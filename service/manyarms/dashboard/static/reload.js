// A browser does not ask again for a script or style that failed. This file needs none of them.

addEventListener("error", ({ target }) => {
  if (target.matches?.("script, link[rel=stylesheet]")) setTimeout(() => location.reload(), 2_000);
}, { capture: true });
