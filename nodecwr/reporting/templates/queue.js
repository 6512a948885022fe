// This opens cases, records verdicts and saves them. It follows case.js, which reads the data and draws a case.

const MAX_KEYED_CLASSES = 9;
const panel = document.getElementById("case");
const desk = document.querySelector(".desk");
const entries = [...document.querySelectorAll(".entry")];
const isNarrow = matchMedia("(max-width: 52rem)");
const classLabels = Object.keys(data.classes).map(Number);

let openPosition = null;
const undoable = [];

// Each verdict is an item of its own, so that two tabs cannot undo each other's. Neither ids nor classes are stored.
const verdicts = new Map();
const storageKey = (position) => `nodecwr ${data.store} ${data.cases[position].key}`;
const verdictOf = (position) => verdicts.get(position) ?? null;

function usingStorage(action) {
  try {
    action();
  } catch {
    document.getElementById("not-kept").hidden = false;
  }
}

function readVerdicts() {
  usingStorage(() =>
    data.cases.forEach((_, position) => {
      const stored = localStorage.getItem(storageKey(position));
      verdicts.set(position, stored !== null && Object.hasOwn(data.classes, stored) ? Number(stored) : null);
    }),
  );
}

function setVerdict(position, label) {
  verdicts.set(position, label);
  usingStorage(() => {
    if (label === null) localStorage.removeItem(storageKey(position));
    else localStorage.setItem(storageKey(position), label);
  });
}

const judgedPositions = () => [...data.cases.keys()].filter((position) => verdictOf(position) !== null);

function record(label) {
  const position = openPosition;
  undoable.push({ position, previous: verdictOf(position) });
  setVerdict(position, label);
  const next = data.cases.findIndex((_, later) => later > position && verdictOf(later) === null);
  showVerdicts();
  openCase(label === null || next < 0 ? position : next);
}

function undo() {
  const last = undoable.pop();
  if (!last) return;
  setVerdict(last.position, last.previous);
  showVerdicts();
  openCase(last.position);
}

function save() {
  const lines = judgedPositions().map((position) =>
    [data.cases[position].cell, data.classes[verdictOf(position)].cell, data.extra].join(","),
  );
  const text = [data.header, ...lines, ""].join("\r\n");
  // Without a byte-order mark, Excel would misread any letter beyond ASCII.
  const file = new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
  html("a", { href: URL.createObjectURL(file), download: data.file_name }).click();
}

function showVerdicts() {
  entries.forEach((entry, position) => {
    const verdict = verdictOf(position);
    entry.querySelector(".verdict").replaceChildren(verdict === null ? "" : chip(verdict));
  });
  const count = judgedPositions().length;
  document.getElementById("progress").value = count;
  document.getElementById("tally").textContent = `${count} of ${entries.length} have a verdict`;
  document.getElementById("save").disabled = count === 0;
}

// With few classes each keeps its key from case to case. With many, the keys go to the case's likeliest.
function choicesFor(listed) {
  if (data.num_classes > MAX_KEYED_CLASSES) {
    return listed.likeliest.map(([label]) => label).filter((label) => label in data.classes);
  }
  return [...classLabels].sort((first, second) => (second === data.positive) - (first === data.positive));
}

// Classes that are named 0 and 1 get those keys, and not 1 and 2.
const areDigits = classLabels.every((label) => data.classes[label].digit !== null);
const keyOf = (label, index) => (areDigits ? data.classes[label].digit : String(index + 1));

function button(attributes, action, ...content) {
  const result = html("button", { type: "button", ...attributes }, ...content);
  result.addEventListener("click", action);
  return result;
}

function caseHeader(position) {
  const listed = data.cases[position];
  const verdict = verdictOf(position);
  const guesses = listed.likeliest.slice(0, 2).map(([label, p]) => `${(100 * p).toFixed(1)}% ${className(label)}`);
  const step = (name, symbol, offset) => {
    const disabled = data.cases[position + offset] ? {} : { disabled: "" };
    return button({ "aria-label": name, title: name, ...disabled }, () => openCase(position + offset), symbol);
  };
  const title = [html("h3", {}, listed.id), " ", verdict !== null && chip(verdict)];
  return html(
    "header",
    {},
    button({ class: "close", "aria-label": "Back to the list" }, closeCase, "✕"),
    html("div", {}, title, html("p", { class: "note" }, [listed.place, ...guesses].join(" · "))),
    step("Previous case", "‹", -1),
    step("Next case", "›", 1),
  );
}

function caseFooter(position) {
  const verdict = verdictOf(position);
  const choices = choicesFor(data.cases[position]).map((label, index) => {
    const attributes = {
      class: label === data.positive ? "choice positive" : "choice",
      "aria-pressed": label === verdict,
      "aria-label": className(label),
    };
    // The second click of a double click would land on the next case.
    const choose = (event) => event.detail > 1 || record(label);
    return button(attributes, choose, html("kbd", {}, keyOf(label, index)), " ", className(label));
  });
  if (data.num_classes > MAX_KEYED_CLASSES) {
    const options = classLabels.map((label) => html("option", { value: label }, className(label)));
    const prompt = html("option", { value: "" }, "Another class…");
    const menu = html("select", { "aria-label": "Another class" }, prompt, options);
    menu.addEventListener("change", () => record(Number(menu.value)));
    choices.push(menu);
  }
  const clear = verdict !== null && button({}, () => record(null), html("kbd", {}, "x"), " Clear");

  const last = undoable.at(-1);
  const status = [];
  if (last) {
    const given = verdictOf(last.position);
    status.push(`${data.cases[last.position].id}: ${given === null ? "no verdict" : className(given)} `);
    status.push(button({ class: "link" }, undo, "Undo"), " ", html("kbd", {}, "u"));
  }
  const hints = [html("kbd", {}, "j"), " next ", html("kbd", {}, "k"), " previous"];
  const keys = html("span", { class: "keys" }, last ? " · " : "", hints);
  return html("footer", {}, choices, clear, html("span", { class: "status", role: "status" }, status, keys));
}

function drawCase(position) {
  entries[openPosition]?.removeAttribute("aria-current");
  openPosition = position;
  entries[position].setAttribute("aria-current", "true");
  panel.replaceChildren(caseHeader(position), caseBody(data.cases[position], verdictOf), caseFooter(position));
  panel.hidden = false;
}

function openCase(position) {
  if (!data.cases[position]) return;
  drawCase(position);
  entries[position].scrollIntoView({ block: "nearest" });
  if (!isNarrow.matches) desk.scrollIntoView({ block: "nearest" });
  panel.focus({ preventScroll: true });
}

function closeCase() {
  panel.hidden = true;
  entries[openPosition].focus();
}

// A key that is pressed while the reader is elsewhere on the page must not judge a case out of sight.
function isCaseInView() {
  const box = panel.getBoundingClientRect();
  return !panel.hidden && box.top < innerHeight / 2 && box.bottom > innerHeight / 2;
}

function actionOf(event) {
  const isAtDesk = desk.contains(event.target) && !event.target.matches(".scroll");
  if (event.key === "j" || (isAtDesk && event.key === "ArrowRight")) return () => openCase(openPosition + 1);
  if (event.key === "k" || (isAtDesk && event.key === "ArrowLeft")) return () => openCase(openPosition - 1);
  if (event.repeat) return null;
  if (event.key === "u") return undo;
  if (event.key === "x") return () => record(null);
  if (event.key === "Escape" && isNarrow.matches) return closeCase;
  const label = choicesFor(data.cases[openPosition]).find((label, index) => keyOf(label, index) === event.key);
  return label === undefined ? null : () => record(label);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select") || !isCaseInView()) return;
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    action();
  }
});
desk.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-case]");
  if (opener) openCase(Number(opener.dataset.case));
});
document.getElementById("save").addEventListener("click", save);
addEventListener("storage", () => {
  readVerdicts();
  showVerdicts();
  if (!panel.hidden) drawCase(openPosition);
});

// A wide screen has room for a case beside the list, and starts at the first one without a verdict.
function suitScreen() {
  panel.hidden = true;
  if (isNarrow.matches) return;
  drawCase(openPosition ?? Math.max(0, data.cases.findIndex((_, position) => verdictOf(position) === null)));
  const lists = document.querySelector(".lists");
  lists.scrollTop = entries[openPosition].offsetTop - lists.clientHeight / 3;
}

isNarrow.addEventListener("change", suitScreen);
document.querySelector(".toolbar").hidden = false;
readVerdicts();
showVerdicts();
suitScreen();
