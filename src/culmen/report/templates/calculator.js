// The calculator's form. `scorers` holds one scoring function for each model in #models.
// Names reach the page only through textContent, so they are never read as markup.
function calculator(scorers) {
  const byId = (id) => document.getElementById(id);
  const models = JSON.parse(byId("models").textContent);
  const [form, chooser, answer] = ["form", "group", "answer"].map(byId);
  const MOST_BARS = 8;
  const typed = new Map(); // By column name, so that values outlast a change of group.
  let inputs = [];

  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  const chosen = () => (chooser ? chooser.selectedIndex : 0);
  const percent = (p) =>
    p > 0.999 ? "above 99.9%" : p < 0.001 ? "below 0.1%" : `${(100 * p).toFixed(1)}%`;

  function build() {
    inputs = models[chosen()].fields.map((field) => {
      const input = field.levels
        ? make("select", {}, ...["", ...field.levels].map((level) => new Option(level, level)))
        : make("input", { type: "text", placeholder: field.hint, autocomplete: "off" });
      // A phone's decimal keypad has no minus sign.
      if (!field.levels && !field.signed) input.inputMode = "decimal";
      input.value = typed.get(field.name) ?? "";
      return { field, input };
    });
    const labels = inputs.map(({ field, input }) => {
      input.setAttribute("aria-label", field.name);
      return make("label", {}, field.name, input);
    });
    byId("fields").replaceChildren(...labels);
  }

  // A number or a level's index; null for a blank; NaN for anything else.
  function read({ field, input }) {
    if (field.levels) return input.selectedIndex > 0 ? input.selectedIndex - 1 : null;
    const text = input.value.trim().replace("\u2212", "-");
    if (!text) return null;
    // A comma is a decimal mark, but 3,750 could be either of two numbers.
    if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) return NaN;
    if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(text)) return NaN;
    const value = Number(text.replace(",", "."));
    return Number.isFinite(value) ? value : NaN;
  }

  function show(status, call, why, chances = []) {
    const model = models[chosen()];
    answer.dataset.status = byId("brief").dataset.status = status;
    byId("call").textContent = byId("brief").textContent = call;
    byId("why").textContent = why;
    let order = chances.map((_, c) => c);
    if (order.length > MOST_BARS) {
      order = order.sort((a, b) => chances[b] - chances[a]).slice(0, MOST_BARS);
    }
    const bars = order.map((c) => {
      const bar = make("div");
      Object.assign(bar.style, { width: `${100 * chances[c]}%`, background: model.colours[c] });
      const name = make("span", { className: "name" }, model.classes[c]);
      const value = make("data", { className: "value", value: chances[c] }, percent(chances[c]));
      const track = make("div", { className: "track" }, bar);
      return make("div", { className: "chance" }, make("div", {}, name, value), track);
    });
    if (order.length < chances.length) {
      const note = `The likeliest ${order.length} of ${chances.length} classes.`;
      bars.push(make("p", { className: "soft" }, note));
    }
    byId("chances").replaceChildren(...bars);
  }

  function flag(wrong) {
    for (const own of inputs) own.input.setAttribute("aria-invalid", wrong.includes(own));
    return wrong.map(({ field }) => field.name).join(", ");
  }

  function update() {
    const model = models[chosen()];
    const row = Array(model.width).fill(null);
    for (const own of inputs) {
      typed.set(own.field.name, own.input.value);
      row[own.field.column] = read(own);
    }
    const unread = inputs.filter(({ field }) => Number.isNaN(row[field.column]));
    const names = flag(unread);
    if (unread.length) {
      const how = "Type a plain number, such as 3750 or 39.5, with no unit or thousands mark.";
      return show("invalid", `Cannot read ${names}`, how);
    }
    if (row.every((value) => value === null)) {
      return show("no_data", "Type a measurement", "Until then, these are the priors.", model.priors);
    }
    const result = scorers[chosen()](row);
    if (!result.probabilities) {
      const needed = flag(inputs.filter(({ field }) => result.needs.includes(field.column)));
      const why = "The model needs a possible value there; a count, for one, is 0 or more.";
      return show("invalid", `Check ${needed}`, why);
    }
    const chances = Array.from(result.probabilities);
    const top = Math.max(...chances);
    const likeliest = model.classes[chances.indexOf(top)];
    const certainty = Number(byId("certainty").value);
    if (result.status === "atypical") {
      const far = inputs.filter(({ field }) => {
        const value = row[field.column];
        if (result.impossible.length) return result.impossible.includes(field.column);
        return field.range && value !== null && (value < field.range[0] || value > field.range[1]);
      });
      flag(far);
      const ranges = far.map(({ field }) => field.name + (field.hint ? ` (${field.hint})` : ""));
      const outside = far.length ? ` Outside the measured range: ${ranges.join(", ")}.` : "";
      const why = `No probability would mean anything. Check the values and their units.${outside}`;
      return show("atypical", "Atypical: this fits no class well enough to call", why);
    }
    if (result.status === "no_data") {
      return show("no_data", "Type a measurement", "So far, these are the priors.", chances);
    }
    const fit =
      result.typicality < 1
        ? `Typicality ${result.typicality.toPrecision(2)}: the chance that a true member of the likeliest class lies this far out.`
        : "";
    if (top < certainty) {
      const why = `${likeliest} is likeliest, but below ${100 * certainty}%. ${fit}`;
      return show("undecided", "Undecided", why, chances);
    }
    const at = chances.indexOf(top);
    const rest = chances.reduce((sum, p, c) => (c === at ? sum : sum + p), 0);
    const required = certainty ? (model.required[certainty][at] ?? Infinity) : -Infinity;
    if (Math.min(Math.log(top / rest), 700) < required) {
      const why = `${likeliest} is likeliest, but the model rests on too few rows for that to be ${100 * certainty}% certain. ${fit}`;
      return show("undecided", "Undecided", why, chances);
    }
    show("called", `${likeliest}, ${percent(top)}`, fit, chances);
  }

  function restart() {
    build();
    update();
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => (event.target === chooser ? restart() : update()));
  byId("clear").addEventListener("click", () => {
    typed.clear();
    restart();
  });
  restart();
}
