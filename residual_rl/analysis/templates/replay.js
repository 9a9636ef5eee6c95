"use strict";
// Plots the episodes in #data with BokehJS. Names from a user's files only ever become text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const video = byId("video");

// The colours are Okabe and Ito's, which colour-blind readers can tell apart.
const LINES = {
  read: { label: "read", colour: "#0072b2", dash: [] },
  true: { label: "true", colour: "#1c2430", dash: [5, 3] },
  predicted: { label: "predicted", colour: "#e69f00", dash: [] },
  simulated: { label: "simulated", colour: "#d55e00", dash: [5, 3] },
  goal: { label: "goal", colour: "#c62828", dash: [2, 3] },
  base: { label: "base", colour: "#8a94a0", dash: [] },
  asked: { label: "with the correction", colour: "#e69f00", dash: [] },
  sent: { label: "sent", colour: "#0072b2", dash: [5, 3] },
  correction: { label: "correction", colour: "#009e73", dash: [] },
  bound: { label: "bound", colour: "#c62828", dash: [2, 3] },
};
const PHASE_COLOURS = ["#b3d7ee", "#f7dfa8", "#a8dfcf", "#eac4db", "#f4c2a1", "#f5f0a9", "#d5dae1"];
const GUARD_COLOUR = "#f4c2a1";
const LANE_PIXELS = 20;

const shown = { episode: null, steps: 0, step: 0, span: null, timer: null, rows: new Map() };

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function number(value) {
  return Number.isFinite(value) ? String(Number(value.toPrecision(3))) : "none";
}

function entryOf(packed, index, entries) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const values = new Float32Array(bytes.buffer);
  const steps = values.length / entries;
  return Array.from(values.subarray(index * steps, (index + 1) * steps));
}

// A row has a plot for each track.
function newRow(id) {
  shown.rows.get(id)?.views.forEach((view) => view.then((one) => one.remove()));
  byId(id).replaceChildren();
  const row = { views: [], times: [], cursors: [], readouts: [] };
  shown.rows.set(id, row);
  return row;
}

function newPlot(row, height, range, hasTimeAxis) {
  const zoom = new Bokeh.BoxZoomTool({ dimensions: "width" });
  // Bokeh lets no two separate plots own one range, so each passes its zoom on to the others.
  const time = new Bokeh.Range1d(shown.span);
  time.change.connect(() => zoomTo(time.start, time.end));
  row.times.push(time);
  const plot = Bokeh.Plotting.figure({
    frame_height: height, height: null, sizing_mode: "stretch_width", x_range: time,
    y_range: new Bokeh.Range1d(range),
    tools: [zoom], toolbar_location: null, min_border_left: 62, min_border_right: 14,
    min_border_top: 4, min_border_bottom: 4,
    js_event_callbacks: {
      tap: [{ execute: (event) => stepTo(Math.round(event.x / data.period_s)) }],
      doubletap: [{ execute: () => zoomTo(0, shown.steps * data.period_s) }],
    },
  });
  plot.toolbar.active_drag = zoom;
  plot.xaxis.visible = hasTimeAxis;
  plot.xaxis.formatter = new Bokeh.PrintfTickFormatter({ format: "%g s" });
  const cursor = new Bokeh.Span({ dimension: "height", location: 0, line_color: "#1c2430" });
  plot.add_layout(cursor);
  row.cursors.push(cursor);
  return plot;
}

function place(id, row, plot, ...under) {
  const cell = element("div");
  const holder = element("div");
  cell.append(holder, ...under);
  byId(id).append(cell);
  row.views.push(Bokeh.Plotting.show(plot, holder));
}

function zoomTo(start, end) {
  if (start === shown.span.start && end === shown.span.end) return;
  shown.span = { start, end };
  shown.rows.forEach((row) => row.times.forEach((time) => time.setv(shown.span)));
}

// `laneOf` gives a span's lane, counted from the top.
function drawSpans(id, key, lanes, laneOf, colourOf, hasTimeAxis) {
  const row = newRow(id);
  for (const track of shown.episode.tracks) {
    const plot = newPlot(row, lanes * LANE_PIXELS, { start: lanes, end: 0 }, hasTimeAxis);
    plot.yaxis.visible = false;
    plot.ygrid.visible = false;
    const spans = track[key];
    if (spans.length) {
      plot.quad({
        left: spans.map(([, first]) => first * data.period_s),
        right: spans.map(([, , after]) => after * data.period_s),
        top: spans.map(([name]) => laneOf(name) + 0.06),
        bottom: spans.map(([name]) => laneOf(name) + 0.94),
        fill_color: spans.map(([name]) => colourOf(name)), line_color: null,
      });
    }
    const labels = key === "phases" ? phaseLabels(spans) : guardLabels(spans);
    for (const [text, step] of labels) {
      plot.add_layout(new Bokeh.Label({
        text: new Bokeh.PlainText({ text }), x: step * data.period_s, y: laneOf(text) + 0.5, x_offset: 4,
        text_baseline: "middle", text_font_size: "12px", text_color: "#1c2430",
      }));
    }
    const readout = element("div", "", "aside values");
    row.readouts.push((step) => {
      const own = Math.min(step, track.steps - 1);
      const names = spans.filter(([, first, after]) => first <= own && own < after).map(([name]) => name);
      const idle = spans.length ? "none in this step" : "none in this episode";
      readout.textContent = key === "phases" ? `phase: ${names}` : names.join(", ") || idle;
    });
    place(id, row, plot, readout);
  }
}

function phaseLabels(spans) {
  const letter = 0.01 * shown.episode.tracks.length; // as a share of a plot's width
  const fits = ([name, first, after]) => (after - first) / shown.steps > letter * name.length;
  return spans.filter(fits).map(([name, first]) => [name, first]);
}

function guardLabels(spans) {
  return [...new Set(spans.map(([name]) => name))].map((name) => [name, 0]);
}

function namesOf(key) {
  return [...new Set(shown.episode.tracks.flatMap((track) => track[key].map(([name]) => name)))];
}

// `linesOf` gives a track's series as [kind, values] pairs. The tracks share the vertical range.
function drawLines(id, keysId, height, unit, linesOf) {
  const row = newRow(id);
  const tracks = shown.episode.tracks.map(linesOf);
  const finite = tracks.flat().flatMap(([, values]) => values).filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
  const high = finite.reduce((a, b) => Math.max(a, b), finite[0] ?? 0);
  const margin = 0.08 * (high - low) || 0.001;
  const range = { start: low - margin, end: high + margin };
  for (const lines of tracks) {
    const plot = newPlot(row, height, range, true);
    plot.yaxis.formatter = new Bokeh.PrintfTickFormatter({ format: "%.4g" });
    plot.yaxis.ticker = new Bokeh.BasicTicker({ desired_num_ticks: 3 });
    for (const [kind, values] of lines) {
      const x = values.map((_, step) => step * data.period_s);
      const { colour, dash } = LINES[kind];
      plot.line({ x, y: values, line_color: colour, line_dash: dash, line_width: 2 });
    }
    const readout = element("div", "", "aside values");
    row.readouts.push((step) => {
      const named = lines.filter(([kind]) => kind !== "bound" && kind !== "goal");
      const now = named.map(([kind, values]) => [kind, values[Math.min(step, values.length - 1)]]);
      const words = now.map(([kind, value]) => `${LINES[kind].label} ${precise(value, high - low)}`);
      readout.textContent = words.join(", ") + (unit ? ` (${unit})` : "");
    });
    place(id, row, plot, readout);
  }
  const kinds = new Set(tracks.flat().map(([kind]) => kind));
  byId(keysId).replaceChildren(...[...kinds].map(keyOf));
}

// Enough decimals to show a hundredth of the plotted range.
function precise(value, range) {
  const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(range || 1)), 0), 8);
  return Number.isFinite(value) ? value.toFixed(decimals) : "none";
}

function keyOf(kind) {
  const { label, colour, dash } = LINES[kind];
  const key = element("span", "", "key");
  key.innerHTML = `<svg width="22" height="6"><path d="M0 3H22" stroke="${colour}" stroke-width="2"
    stroke-dasharray="${dash.join(" ") || "none"}"/></svg>${label}`;
  return key;
}

function drawReadings() {
  const index = byId("entry").selectedIndex;
  const [, unit] = data.observation[index];
  const count = data.observation.length;
  const goal = shown.episode.goal_of[index] ?? -1;
  drawLines("readings", "reading-keys", 120, unit, (track) => {
    const lines = Object.keys(LINES).filter((kind) => kind in track.readings)
      .map((kind) => [kind, entryOf(track.readings[kind], index, count)]);
    if (goal >= 0) lines.push(["goal", entryOf(track.readings.true ?? track.readings.read, goal, count)]);
    return lines.filter(([, values]) => values.some(Number.isFinite));
  });
}

function drawCommands() {
  const index = byId("action").selectedIndex;
  const [, unit] = data.command[index];
  const series = (track, kind) => entryOf(track.commands[kind], index, data.command.length);
  drawLines("commands", "command-keys", 100, unit, (track) =>
    ["base", "asked", "sent"].map((kind) => [kind, series(track, kind)]));
  drawLines("corrections", "correction-keys", 60, unit, (track) => {
    const base = series(track, "base");
    const correction = series(track, "asked").map((value, step) => value - base[step]);
    const bound = track.bounds?.[index];
    const bounds = bound ? [bound, -bound].map((edge) => ["bound", base.map(() => edge)]) : [];
    return [["correction", correction], ...bounds];
  });
}

function listDraws(drawn) {
  byId("draws").hidden = !drawn.length;
  byId("drawn").replaceChildren(...drawn.map(({ name, value, unit, range: [low, high] }) => {
    const row = element("tr");
    const amount = `${number(value)} ${unit === "x" ? "times nominal" : unit}`;
    row.append(element("td", name), element("td", amount));
    if (low < high) {
      const within = element("td");
      within.append(Object.assign(element("meter"), { value: (value - low) / (high - low) }));
      row.append(element("td", number(low)), within, element("td", number(high), "text"));
    } else {
      row.append(Object.assign(element("td", "fixed", "aside"), { colSpan: 3 }));
    }
    return row;
  }));
}

function showCursor(step) {
  shown.step = Math.min(Math.max(step, 0), shown.steps);
  byId("scrubber").value = shown.step;
  byId("clock").textContent = `${(shown.step * data.period_s).toFixed(2)} s, step ${shown.step}`;
  for (const row of shown.rows.values()) {
    row.cursors.forEach((cursor) => { cursor.location = shown.step * data.period_s; });
    row.readouts.forEach((update) => update(shown.step));
  }
}

function moveTo(step) {
  showCursor(step);
  // The middle of a frame's time, since its edge may round to the frame before.
  const frame = Math.floor(shown.step * data.period_s / data.frame_s + 1e-6);
  if (video) video.currentTime = (frame + 0.5) * data.frame_s;
}

function pause() {
  clearInterval(shown.timer);
  shown.timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (shown.timer !== null) return pause();
  const first = shown.step === shown.steps ? 0 : shown.step;
  const began = performance.now();
  byId("play").textContent = "Pause";
  shown.timer = setInterval(() => {
    const step = first + Math.floor((performance.now() - began) / 1000 / data.period_s);
    if (video?.seeking) showCursor(step); else moveTo(step);
    if (step >= shown.steps) stepTo(shown.steps);
  }, 40);
}

function stepTo(step) {
  pause();
  moveTo(step);
}

function showEpisode() {
  const asked = Number(location.hash.replace("#episode-", ""));
  const episode = data.episodes.find((one) => one.number === asked) ?? data.episodes[0];
  shown.episode = episode;
  shown.steps = Math.max(...episode.tracks.map((track) => track.steps));
  shown.span = { start: 0, end: shown.steps * data.period_s };
  byId("title").textContent = episode.number ? `Episode ${episode.number}` : "A robot's episode";
  byId("episode").value = episode.number;
  byId("more").hidden = !episode.command;
  byId("command").textContent = episode.command;
  byId("scrubber").max = shown.steps;
  byId("entry").selectedIndex = episode.first_entry;
  byId("action").selectedIndex = episode.first_command;
  byId("endings").replaceChildren(...episode.tracks.map((track) => {
    const line = element("div", "", "values");
    const tone = { true: "better", false: "worse", null: "" }[track.success];
    line.append(element("strong", `${track.label}: `), element("span", track.ending, tone));
    return line;
  }));
  const phases = namesOf("phases");
  const guards = namesOf("guards");
  const colourOf = (name) => PHASE_COLOURS[phases.indexOf(name) % PHASE_COLOURS.length];
  drawSpans("phases", "phases", 1, () => 0, colourOf, false);
  drawReadings();
  drawCommands();
  drawSpans("guards", "guards", guards.length || 1, (name) => guards.indexOf(name), () => GUARD_COLOUR, true);
  listDraws(episode.drawn);
  stepTo(0);
}

Bokeh.set_log_level("warn");
byId("entry").append(...data.observation.map(([name]) => new Option(name)));
byId("action").append(...data.command.map(([name]) => new Option(name)));
byId("episode").append(...data.episodes.map(({ number }) => new Option(`episode ${number}`, number)));
byId("entry").onchange = () => { drawReadings(); showCursor(shown.step); };
byId("action").onchange = () => { drawCommands(); showCursor(shown.step); };
byId("episode").onchange = (event) => { location.hash = `episode-${event.target.value}`; };
byId("scrubber").oninput = (event) => stepTo(Number(event.target.value));
byId("play").onclick = playOrPause;
byId("back").onclick = () => stepTo(shown.step - 1);
byId("forward").onclick = () => stepTo(shown.step + 1);
window.onhashchange = showEpisode;
window.onkeydown = (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move && !["SELECT", "INPUT"].includes(event.target.tagName)) stepTo(shown.step + move);
};
showEpisode();
