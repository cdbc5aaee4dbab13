// Zoom, search and hover details. Names only ever pass through textContent.
document.querySelectorAll("svg.flame").forEach((svg) => {
  "use strict";
  const CONTROLS_WIDTH = 370;
  const HINT = "Click a frame to zoom, press / to search and Esc to reset.";
  const [plot, details, matched] = [".frames", ".details", ".matched"].map((selector) =>
    svg.querySelector(selector),
  );
  const [plotLeft, plotWidth, character, padding] = ["left", "width", "character", "padding"].map(
    (key) => Number(plot.dataset[key]),
  );

  // In document order, each frame comes just before its descendants.
  const path = [];
  const frames = Array.from(plot.children, (node) => {
    const [depth, left, width, base, now, selfChange] = node.dataset.numbers.split(" ").map(Number);
    const { name, suffix } = node.dataset;
    const parent = path[depth - 1];
    path[depth] = { node, name, suffix, parent, left, width, base, now, selfChange };
    return path[depth];
  });
  if (!frames.length) return;
  const root = frames[0];
  const frameOf = new Map(frames.map((frame) => [frame.node, frame]));

  function time(ns, signed = false) {
    if (plot.dataset.measure !== "ns")
      return `${signed && ns > 0 ? "+" : ""}${Number(ns.toPrecision(4))} ${plot.dataset.measure}`;
    const units = [["s", 1e9], ["ms", 1e6], ["us", 1e3], ["ns", 1]];
    const [unit, size] = units.find(([, size]) => Math.abs(ns) >= size) ??
      (ns && Math.abs(ns) < 0.1 ? ["ps", 1e-3] : ["ns", 1]);
    return `${signed && ns > 0 ? "+" : ""}${Number((ns / size).toPrecision(3))} ${unit}`;
  }

  const cells = (letter) => (letter.codePointAt(0) >= 0x2e80 ? 2 : 1);
  const length = (text) => Array.from(text).reduce((sum, letter) => sum + cells(letter), 0);

  function fit(text, columns) {
    if (columns < 1) return "";
    if (length(text) <= columns) return text;
    if (columns < 3) return "";
    let used = 0;
    return Array.from(text).filter((letter) => (used += cells(letter)) < columns).join("") + "…";
  }

  function place(frame, x, fullWidth, showBar) {
    const width = fullWidth - Math.min(1, fullWidth / 4);
    const [box, bar] = frame.node.querySelectorAll("rect");
    box.setAttribute("x", x);
    box.setAttribute("width", width);
    box.setAttribute("stroke-width", width < 4 ? 0.2 : 1);
    if (bar) {
      const barWidth = showBar ? (width * frame.selfChange) / frame.width : 0;
      bar.setAttribute("x", x + width - barWidth);
      bar.setAttribute("width", barWidth);
    }
    const columns = Math.floor((fullWidth - 2 * padding) / character);
    const label = frame.node.querySelector("text");
    const whole = frame.name + frame.suffix;
    label.setAttribute("x", x + padding);
    label.textContent = length(whole) <= columns ? whole : fit(frame.name, columns);
  }

  function zoom(focus) {
    const ancestors = new Set();
    for (let frame = focus.parent; frame; frame = frame.parent) ancestors.add(frame);
    const inside = new Set([focus]);
    const scale = plotWidth / focus.width;
    for (const frame of frames) {
      if (inside.has(frame.parent)) inside.add(frame);
      frame.node.classList.toggle("ancestor", ancestors.has(frame));
      frame.node.classList.toggle("hidden", !ancestors.has(frame) && !inside.has(frame));
      if (ancestors.has(frame)) {
        place(frame, plotLeft, plotWidth, false);
      } else if (inside.has(frame)) {
        place(frame, plotLeft + (frame.left - focus.left) * scale, frame.width * scale, true);
      }
    }
  }

  // Plain text by default, so that "[wait]" finds that frame and is not a character class.
  function matcher(query) {
    const pattern = /^\/(.+)\/$/.exec(query);
    if (!pattern) return (name) => name.toLowerCase().includes(query.toLowerCase());
    const expression = new RegExp(pattern[1]);
    return (name) => expression.test(name);
  }

  function search(query) {
    let matches = () => false;
    let problem = "";
    try {
      if (query) matches = matcher(query);
    } catch (error) {
      problem = error.message;
    }
    const covered = new Set(); // a match inside another match adds no time
    let [count, base, now] = [0, 0, 0];
    for (const frame of frames) {
      const hit = frame !== root && !frame.node.classList.contains("merged") && matches(frame.name);
      frame.node.classList.toggle("match", hit);
      count += hit;
      if (covered.has(frame.parent)) {
        covered.add(frame);
      } else if (hit) {
        covered.add(frame);
        base += frame.base;
        now += frame.now;
      }
    }
    svg.classList.toggle("searching", count > 0);
    const total = plot.dataset.differential === "1"
      ? `${time(now - base, true)} (${time(base)} → ${time(now)}) per ${plot.dataset.unit}`
      : `${time(now)} per ${plot.dataset.unit} (${((100 * now) / root.now).toFixed(1)}%)`;
    const found = count ? `Matched ${count} frame${count > 1 ? "s" : ""}: ${total}` : "No match";
    matched.textContent = query ? problem || found : "";
  }

  // The controls are made here, so that an image without scripts shows none that are dead.
  function html(tag, properties) {
    return Object.assign(document.createElementNS("http://www.w3.org/1999/xhtml", tag), properties);
  }
  const input = html("input", { className: "search", placeholder: "Search: text or /regex/" });
  input.setAttribute("aria-label", "Search frames");
  const button = html("button", { className: "reset", textContent: "Reset" });
  const controls = html("div", { className: "controls" });
  controls.append(input, button);
  const holder = document.createElementNS(svg.namespaceURI, "foreignObject");
  const area = { x: plotLeft + plotWidth - CONTROLS_WIDTH, y: 5, width: CONTROLS_WIDTH, height: 30 };
  for (const [key, value] of Object.entries(area)) holder.setAttribute(key, value);
  holder.append(controls);
  svg.append(holder);
  svg.classList.add("live");
  details.textContent = HINT;

  function reset() {
    input.value = "";
    search("");
    zoom(root);
  }

  const frameAt = (event) => frameOf.get(event.target.closest(".frame"));
  plot.addEventListener("click", (event) => zoom(frameAt(event)));
  plot.addEventListener("mouseover", (event) => {
    const [name, figures] = frameAt(event).node.querySelector("title").textContent.split("\n");
    const room = Math.floor(plotWidth / character) - length(figures) - 2;
    details.textContent = `${fit(name, Math.max(room, 20))}: ${figures}`;
  });
  plot.addEventListener("mouseleave", () => (details.textContent = HINT));
  input.addEventListener("input", () => search(input.value));
  button.addEventListener("click", reset);
  document.addEventListener("keydown", (event) => {
    // Within a page, the keys are the browser's unless the reader is at this graph.
    if (!svg.matches(":root, :hover, :focus-within")) return;
    const find = event.key === "f" && (event.ctrlKey || event.metaKey);
    if (event.key === "Escape") {
      reset();
    } else if (find || (event.key === "/" && event.target !== input)) {
      event.preventDefault();
      input.focus();
    }
  });
});
