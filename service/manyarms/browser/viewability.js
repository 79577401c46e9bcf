// Whether an element is in view, after the Media Rating Council's rule for display ads.

const VIEW_TIME = 1000;
const LARGE_AREA = 242_500;

// Only an observer knows what scrolling containers and frames cut off.
const intersections = new WeakMap();
const intersectionObserver = new IntersectionObserver((entries) => {
  for (const entry of entries) intersections.set(entry.target, entry);
}, { threshold: [0, 0.3, 0.5, 1] });

const hasBox = (element) => getComputedStyle(element).display !== "contents";
const boxOf = (element) => (hasBox(element) ? element : boxOf(element.parentElement));

function rectOf(element) {
  if (hasBox(element)) return element.getBoundingClientRect();
  const range = new Range();
  range.selectNodeContents(element);
  return range.getBoundingClientRect();
}

function touchesViewport(element) {
  const { top, bottom, left, right } = rectOf(element);
  return bottom >= 0 && right >= 0 && top <= innerHeight && left <= innerWidth;
}

// An observer reports only when a threshold is crossed, or when it starts.
function measure(element) {
  const box = boxOf(element);
  intersectionObserver.unobserve(box);
  intersectionObserver.observe(box);
}

const isTransparent = (element) =>
  element && (getComputedStyle(element).opacity === "0" || isTransparent(element.parentElement));

const isVisible = (element) =>
  !document.hidden && getComputedStyle(element).visibility === "visible" && !isTransparent(element);

// Until an image has loaded, the browser shows the one before it.
const isLoading = (element) => [element, ...all("[data-manyarms-src]", element)]
  .some((image) => image.complete === false && touchesViewport(image));

const overlap = (a, b) =>
  Math.max(0, Math.min(a.right, b.right) - Math.max(a.left, b.left))
  * Math.max(0, Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));

function isInView(element) {
  const entry = intersections.get(boxOf(element));
  if (!entry?.isIntersecting || !touchesViewport(element)) return false;
  if (!isVisible(element) || isLoading(element)) return false;
  const rect = rectOf(element);
  const area = rect.width * rect.height;
  // An arm that shows nothing has to count too, or it could not be compared.
  if (!area) return !element.childElementCount && !element.textContent.trim();
  // A slot can be so large that no share of it would fit.
  const needed = (area < LARGE_AREA ? 0.5 : 0.3) * Math.min(area, innerWidth * innerHeight);
  return overlap(rect, entry.intersectionRect) >= needed;
}

// Whether a change to the element would show, or would move what the visitor is reading.
function isOnShow(element) {
  const { top, width, height } = rectOf(element);
  return width + height > 0 && top < innerHeight && isVisible(element);
}
