// Presents the pages: sizes each to fill the window, and follows the keys.

// In units of the stage. Beside a figure the text grows less, and the figure takes the rest.
const FONT_SIZE = { min: 24, maxBesideFigure: 27, max: 38, maxAboveCode: 8 };
const FIGURE_HEIGHT = { min: 240, initial: 360, max: 660 };

const root = document.documentElement;
let slides = [];
let currentIndex = 0;

// What Next reveals on a slide, in order.
const findSteps = (slide) => [...slide.querySelectorAll(".fragment, details:not(.continued)")];
const isRevealed = (step) => (step.matches("details") ? step.open : step.matches(".shown"));
const setRevealed = (step, isOn) => (step.matches("details") ? (step.open = isOn) : step.classList.toggle("shown", isOn));

// Sizes are chosen with every answer open, so that opening one moves nothing above it.
function fitSlide(slide) {
  const closed = findSteps(slide).filter((step) => !isRevealed(step));
  closed.forEach((step) => setRevealed(step, true));
  const setProperties = (names, value) => names.forEach((name) => slide.style.setProperty(name, value));
  const countCodeRows = () => [...slide.querySelectorAll("pre")].reduce(
    (rows, pre) => rows + pre.offsetHeight / parseFloat(getComputedStyle(pre).lineHeight), 0);
  const isFitting = () => slide.scrollHeight <= slide.clientHeight && slide.scrollWidth <= slide.clientWidth;
  // Sets the largest acceptable size in steps of `increment`, by bisection: each trial costs a layout.
  const growWhile = (names, min, max, increment, isAcceptable) => {
    let [low, high] = [0, Math.floor((max - min) / increment)];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      setProperties(names, min + middle * increment);
      if (isAcceptable()) low = middle;
      else high = middle - 1;
    }
    setProperties(names, min + low * increment);
    return min + low * increment;
  };
  setProperties(["--text", "--code"], FONT_SIZE.min);
  setProperties(["--figure-height"], FIGURE_HEIGHT.initial);
  const rows = countCodeRows();
  const hasFigure = slide.querySelector("figure");
  const max = hasFigure ? FONT_SIZE.maxBesideFigure : FONT_SIZE.max;
  // Code stops growing when another of its lines would wrap. The text may go on a little.
  const code = growWhile(["--text", "--code"], FONT_SIZE.min, max, 1, () => isFitting() && countCodeRows() < rows + 0.5);
  growWhile(["--text"], code, Math.min(max, code + FONT_SIZE.maxAboveCode), 1, isFitting);
  if (hasFigure) growWhile(["--figure-height"], FIGURE_HEIGHT.min, FIGURE_HEIGHT.max, 20, isFitting);
  closed.forEach((step) => setRevealed(step, false));
}

const hasContentBelow = (slide) => slide.scrollHeight - slide.clientHeight - slide.scrollTop > 1;
const updateScrollHint = () => (document.getElementById("more").hidden = !hasContentBelow(slides[currentIndex]));

function showSlide(index, revealAll = false) {
  slides[currentIndex].classList.remove("current");
  currentIndex = Math.max(0, Math.min(index, slides.length - 1));
  const slide = slides[currentIndex];
  slide.classList.add("current");
  findSteps(slide).forEach((step) => setRevealed(step, revealAll));
  fitSlide(slide);
  updateScrollHint();
  const headings = slides.slice(0, currentIndex + 1).flatMap((page) => [...page.querySelectorAll("h1, h2")]);
  document.getElementById("topic").textContent = headings.at(-1)?.textContent ?? "";
  document.getElementById("page-number").textContent = `${currentIndex + 1} / ${slides.length}`;
  history.replaceState(null, "", `#${currentIndex + 1}`);
}

function goForward() {
  const slide = slides[currentIndex];
  const step = findSteps(slide).find((step) => !isRevealed(step));
  if (step) setRevealed(step, true);
  else if (hasContentBelow(slide)) slide.scrollBy(0, 0.8 * slide.clientHeight);
  else if (currentIndex + 1 < slides.length) showSlide(currentIndex + 1);
  updateScrollHint();
}

function goBack() {
  const step = findSteps(slides[currentIndex]).findLast(isRevealed);
  if (step) setRevealed(step, false);
  else if (currentIndex) showSlide(currentIndex - 1, true);
}

const toggleTheme = () => root.classList.toggle("dark");
const showSlideFromUrl = () => showSlide((parseInt(location.hash.slice(1)) || 1) - 1);
const KEY_BINDINGS = {
  ArrowRight: goForward, PageDown: goForward, " ": goForward, ArrowLeft: goBack, PageUp: goBack,
  Home: () => showSlide(0), End: () => showSlide(slides.length),
  f: () => root.requestFullscreen(), t: toggleTheme,
};

function preparePrinting() {
  const dark = root.matches(".dark");
  root.classList.remove("dark");
  for (const slide of slides) {
    findSteps(slide).forEach((step) => setRevealed(step, true));
    slide.removeAttribute("style"); // the sizes at which the pages were split
  }
  addEventListener("afterprint", () => (root.classList.toggle("dark", dark), showSlide(currentIndex)), { once: true });
}

root.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
addEventListener("load", () => {
  slides = paginateSlides(document.querySelector("main"));
  showSlideFromUrl();
  addEventListener("keydown", (event) => {
    const action = KEY_BINDINGS[event.key] ?? KEY_BINDINGS[event.key.toLowerCase()];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    document.activeElement.blur(); // or Space would also press the button that was last clicked
    action();
  });
  addEventListener("resize", () => (fitSlide(slides[currentIndex]), updateScrollHint()));
  addEventListener("scroll", updateScrollHint, true);
  addEventListener("hashchange", showSlideFromUrl);
  addEventListener("beforeprint", preparePrinting);
});
