// Runs in the page, for BenchmarkWaiting. It returns figures by their units.
async function measure() {
  const grid = document.getElementById("workloads");
  const search = document.getElementById("search");
  const frame = () => new Promise(requestAnimationFrame);
  const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.floor(q * (values.length - 1))];
  const hasBlanks = () => {
    const view = grid.getBoundingClientRect();
    return [view.top + 50, view.bottom - 10].some((y) => !document.elementFromPoint(view.left + 100, y).closest(".row:not(.pending)"));
  };
  /** Milliseconds from an action to the frame after the one that has its result. */
  const time = async (act, isDone) => {
    const start = performance.now();
    act();
    do await frame(); while (!isDone());
    await frame();
    return performance.now() - start;
  };

  performance.clearResourceTimings();
  const idle = 3;
  await new Promise((resolve) => setTimeout(resolve, idle * 1000));
  const received = performance.getEntriesByType("resource").reduce((sum, request) => sum + request.transferSize, 0);

  const frames = [];
  let blank = 0;
  for (let last = await frame(); frames.length < 300; ) {
    blank += hasBlanks();
    grid.scrollTop += 72;
    const now = await frame();
    frames.push(now - last);
    last = now;
  }
  const elements = document.querySelectorAll("*").length;

  const jumps = [];
  for (let i = 1; i <= 20; i++) {
    jumps.push(await time(() => (grid.scrollTop = ((i * 0.382) % 0.95) * grid.scrollHeight), () => !hasBlanks()));
  }

  const filter = (text) => {
    search.value = text;
    search.dispatchEvent(new Event("input"));
  };
  const filters = [];
  for (let i = 0; i < 10; i++) {
    const name = `job-009${i}0`;
    filters.push(await time(() => filter(name), () => document.querySelector("#row-0 .name")?.textContent.endsWith(name)));
  }
  await time(() => filter(""), () => !hasBlanks());

  return {
    "frame-p50-ms": quantile(frames, 0.5),
    "frame-p99-ms": quantile(frames, 0.99),
    "blank-frames": blank,
    "jump-p50-ms": quantile(jumps, 0.5),
    "filter-p50-ms": quantile(filters, 0.5),
    elements,
    "KiB/s": received / 1024 / idle,
  };
}
