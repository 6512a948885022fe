// These functions draw one case. A user's text only ever becomes a text node or an attribute's value.

const data = JSON.parse(document.getElementById("cases").textContent);
const positionOfNode = new Map(data.cases.map((listed, position) => [listed.node, position]));

const POSITIVE_COLOUR = "#c24e00";
const OTHER_COLOUR = "#00609a";
const CLASS_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#aa4499", "#999933"];
// These were set by eye, so that the picture stays readable on a phone.
const PICTURE = { width: 380, height: 290, inner: 0.52, neighbours: 12, groups: 4, nameLength: 14 };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const className = (label) => data.classes[label]?.name ?? "another class";
const number = (value) => value.toLocaleString("en");
const otherCase = ([node, id, label, guess, percent]) => ({ node, id, label, guess, percent });

function chip(label) {
  return html("span", { class: label === data.positive ? "chip positive" : "chip" }, className(label));
}

function part(title, note, ...content) {
  return html("div", {}, html("h4", {}, title, " ", html("span", { class: "note" }, note)), ...content);
}

function fieldList(fields) {
  const pairs = fields.flatMap(([name, value, usual]) => [
    html("dt", {}, name),
    html("dd", {}, value, " ", html("span", { class: "quiet" }, usual ?? "")),
  ]);
  return html("dl", { class: "fields" }, pairs);
}

function reasonsPart(listed) {
  const strongest = Math.max(3, ...listed.reasons.map(([, effect]) => Math.abs(effect)));
  const rows = listed.reasons.map(([text, effect]) => {
    const width = `width: ${(100 * Math.abs(effect)) / strongest}%`;
    return html(
      "div",
      { class: "reason" },
      html("span", {}, text),
      html("span", { class: effect > 0 ? "bar" : "bar against", style: width }),
      html("span", {}, (effect > 0 ? "+" : "−") + Math.abs(effect).toFixed(1)),
    );
  });
  return part("Why", `log-odds for “${className(data.positive ?? listed.guess)}”`, rows);
}

function labelCell(other, verdictOf) {
  if (other.label >= 0) return chip(other.label);
  const verdict = verdictOf(positionOfNode.get(other.node));
  const text = verdict === null ? `model: ${other.percent}% ${className(other.guess)}` : `you: ${className(verdict)}`;
  return html("span", { class: "quiet" }, text);
}

function caseCell(other) {
  const position = positionOfNode.get(other.node);
  return position === undefined ? other.id : html("button", { class: "link", "data-case": position }, other.id);
}

function relatedNote(related) {
  const shown = related.rows.length < related.count ? ` (${related.rows.length} shown, ${data.order})` : "";
  const counts = related.label_counts.map(([label, count]) => `${number(count)} × ${className(label)}`);
  const labels = related.num_labelled ? `; ${number(related.num_labelled)} labelled: ${counts.join(", ")}` : "";
  return `${number(related.count)} ${related.count === 1 ? "row" : "rows"}${shown}${labels}`;
}

function relatedPart(related, verdictOf) {
  if (related.kind === "lookup") {
    const cells = related.rows[0]?.[1] ?? [];
    return part(related.title, "", fieldList(cells.map((cell, column) => [related.headings[column], cell])));
  }
  const namesCases = related.rows.some(([other]) => other);
  const isNumeric = related.headings.map((_, column) =>
    related.rows.every(([, cells]) => /^(-?[\d,.]+|blank)$/.test(cells[column])),
  );
  const cellsOf = (tag, texts) => texts.map((text, column) => html(tag, isNumeric[column] ? { class: "n" } : {}, text));
  const rows = related.rows.map(([named, cells], index) => {
    const other = named && otherCase(named);
    let start = [html("td", { class: "quiet" }, index + 1)];
    if (namesCases) {
      start = [html("td", {}, other && caseCell(other)), html("td", {}, other && labelCell(other, verdictOf))];
    }
    return html("tr", other && other.label === data.positive ? { class: "positive" } : {}, start, cellsOf("td", cells));
  });
  const summaries = Object.entries(related.summaries).map(([title, cells]) => {
    const padded = related.headings.map((_, column) => cells[column] ?? "");
    return html("tr", {}, html("td", { colspan: namesCases ? 2 : 1 }, title), cellsOf("td", padded));
  });
  const firstHeadings = namesCases ? [{ outgoing: "To", incoming: "From" }[related.kind] ?? "Case", "Label"] : [""];
  const headings = html("tr", {}, firstHeadings.map((text) => html("th", {}, text)), cellsOf("th", related.headings));
  const table = html("table", {}, html("thead", {}, headings), html("tbody", {}, rows), html("tfoot", {}, summaries));
  const content = rows.length > 0 && html("div", { class: "scroll", tabindex: 0 }, table);
  const result = part(related.title, relatedNote(related), content);
  result.classList.toggle("broad", related.headings.length > 2);
  return result;
}

// The neighbourhood is a tree around the case, with any further links between its nodes drawn across it.
function neighbourhood(listed) {
  const centre = { id: listed.id, children: [] };
  const drawn = new Map([[listed.node, centre]]);
  const links = [];
  const join = (parent, other, kind) => {
    if (!drawn.has(other.node)) {
      drawn.set(other.node, { ...other, children: [] });
      parent.children.push(drawn.get(other.node));
    }
    const ends = [parent, drawn.get(other.node)];
    links.push({ ends: kind === "incoming" ? ends.reverse() : ends, kind });
  };
  const casesIn = (related) => related.drawn.map(otherCase);

  const byEdges = listed.related.filter((related) => ["outgoing", "incoming", "joined"].includes(related.kind));
  const edges = byEdges.flatMap((related) => casesIn(related).map((other) => ({ other, related })));
  // Where several tables have more together than fits, an even stride keeps the labels in proportion.
  const stride = Math.max(1, edges.length / PICTURE.neighbours);
  for (let index = stride / 2; index < edges.length; index += stride) {
    const { other, related } = edges[Math.floor(index)];
    join(centre, other, related.kind);
  }
  for (const neighbour of [...centre.children]) {
    for (const other of listed.further[neighbour.node] ?? []) join(neighbour, otherCase(other), "far");
  }
  const groups = listed.related.filter((related) => ["shared", "rows"].includes(related.kind));
  for (const related of groups.slice(0, PICTURE.groups)) {
    const hub = { id: related.title.replace(/^Rows of /, ""), count: related.count, children: [] };
    centre.children.push(hub);
    links.push({ ends: [centre, hub], kind: "joined" });
    for (const other of casesIn(related)) join(hub, other, "far");
  }
  return { centre, links };
}

function layOut(centre) {
  const place = (node, turn, distance, radius) => {
    node.x = distance * (PICTURE.width / 2 - 12) * Math.cos(2 * Math.PI * turn);
    node.y = distance * (PICTURE.height / 2 - 12) * Math.sin(2 * Math.PI * turn);
    node.radius = radius;
  };
  const widthOf = (branch) => Math.max(2, branch.children.length) + 1;
  const total = centre.children.reduce((sum, branch) => sum + widthOf(branch), 0);
  const hasLeaves = centre.children.some((branch) => branch.children.length);
  place(centre, 0, 0, 12);
  let start = -widthOf(centre.children[0]) / 2;
  for (const branch of centre.children) {
    const middle = start + widthOf(branch) / 2;
    place(branch, middle / total, hasLeaves ? PICTURE.inner : 0.8, 8);
    branch.children.forEach((leaf, index) => {
      const offset = index - (branch.children.length - 1) / 2;
      place(leaf, middle / total + offset / Math.max(total, 18), 1, 5.5);
    });
    start += widthOf(branch);
  }
}

function linkShape({ ends: [from, to], kind }) {
  const shortening = (to.radius + 1) / Math.hypot(to.x - from.x, to.y - from.y);
  const end = { x2: to.x + (from.x - to.x) * shortening, y2: to.y + (from.y - to.y) * shortening };
  const arrow = kind === "outgoing" || kind === "incoming" ? { "marker-end": "url(#arrow)" } : {};
  return svg("line", { x1: from.x, y1: from.y, ...end, class: kind, ...arrow });
}

function picturePart(listed) {
  const { centre, links } = neighbourhood(listed);
  if (!centre.children.length) return null;
  layOut(centre);
  const nodes = centre.children.flatMap((branch) => [branch, ...branch.children]);
  const labels = [...new Set(nodes.map((node) => node.label).filter((label) => label >= 0))].sort((a, b) => a - b);
  const colourOf = (label) => {
    if (data.positive !== null) return label === data.positive ? POSITIVE_COLOUR : OTHER_COLOUR;
    const index = data.num_classes <= CLASS_COLOURS.length ? label : labels.indexOf(label);
    return CLASS_COLOURS[index] ?? "#555555";
  };

  const shapes = nodes.map(({ x, y, radius, ...node }) => {
    if (node.count) {
      const box = { x: x - radius, y: y - radius, width: 2 * radius, height: 2 * radius, rx: 3, fill: "#98a2ae" };
      return svg("rect", box, svg("title", {}, `${node.id}: ${number(node.count)}`));
    }
    const isLabelled = node.label >= 0;
    const isSuspect = !isLabelled && node.guess === data.positive && node.percent >= 50;
    const paint = {
      fill: isLabelled ? colourOf(node.label) : "white",
      stroke: isSuspect ? POSITIVE_COLOUR : isLabelled ? "white" : "#56616f",
      "stroke-width": isSuspect ? 2.5 : 1,
    };
    const opens = positionOfNode.has(node.node) ? { class: "listed", "data-case": positionOfNode.get(node.node) } : {};
    const known = isLabelled ? className(node.label) : `no label; model: ${node.percent}% ${className(node.guess)}`;
    return svg("circle", { cx: x, cy: y, r: radius, ...paint, ...opens }, svg("title", {}, `${node.id}: ${known}`));
  });
  const names = centre.children.map(({ x, y, radius, id, count }) => {
    const length = count ? 2 * PICTURE.nameLength : PICTURE.nameLength;
    const name = id.length > length ? `${id.slice(0, length - 1)}…` : id;
    return svg("text", { x, y: y < -1 ? y - radius - 4 : y + radius + 11 }, name);
  });
  const arrow = svg(
    "marker",
    { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { d: "M0 0 L6 3 L0 6 z", fill: "#56616f" }),
  );
  const viewBox = [-PICTURE.width / 2, -PICTURE.height / 2, PICTURE.width, PICTURE.height].join(" ");
  const picture = svg(
    "svg",
    { viewBox, role: "img", "aria-label": "The case's neighbourhood" },
    arrow,
    links.map(linkShape),
    shapes,
    svg("circle", { r: centre.radius, fill: "#1c2430" }, svg("title", {}, centre.id)),
    names,
  );

  const legend = [["background: #1c2430", "this case"]];
  for (const label of labels.slice(0, CLASS_COLOURS.length)) {
    legend.push([`background: ${colourOf(label)}`, className(label)]);
  }
  legend.push(["", "no label"]);
  if (data.positive !== null) {
    legend.push([`border: 2px solid ${POSITIVE_COLOUR}`, `likely ${className(data.positive)}`]);
  }
  const items = legend.map(([style, text]) => html("li", {}, html("i", { style }), text));
  return part("Neighbourhood", "a sample, if there are many", picture, html("ul", { class: "legend" }, items));
}

function caseBody(listed, verdictOf) {
  const details = [
    listed.reasons.length > 0 && reasonsPart(listed),
    listed.fields.length > 0 && part("Its columns", "", fieldList(listed.fields)),
    listed.is_cut && html("p", { class: "note" }, "Some columns or tables are left out, to keep this page small."),
  ];
  const byKind = (isLookup) => listed.related.filter((related) => (related.kind === "lookup") === isLookup);
  const related = [...byKind(true), ...byKind(false)].map((rows) => relatedPart(rows, verdictOf));
  return html("div", { class: "body" }, html("div", { class: "stack" }, details), picturePart(listed), related);
}
