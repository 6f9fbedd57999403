// Small pieces that several pages use.

import { fill, h } from "./dom.js";
import { messageOf } from "./format.js";
import { deciding } from "./intent.js";
import { loginAddress } from "./route.js";

const TOAST_MS = 5000;
const LONG_WORD = /\S{24}/;
const TONES = {
  good: ["allow", "allowed", "approved", "active", "warm", "decide"],
  bad: ["reject", "rejected", "denied", "refused", "revoked", "vetoed"],
  warn: ["escalate", "pending", "locked", "warming up"],
  info: ["redact", "redacted", "judge", "shadow", "baseline"],
};
let toastTimer;

const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";

export const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, word);
export const notice = (tone, ...text) => h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, text);
export const empty = (title, text) => h("div.empty", h("h2", title), h("p", text));
export const spinner = () => h("div.spinner", { role: "status", "aria-label": "Loading" });
export const field = (label, control) => h("label.field", h("span", label), control);
export const checkbox = (attributes, label) =>
  h("label.check", h("input", { type: "checkbox", ...attributes }), label);
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
/** `aside` stands opposite the title, as a button or a badge does. */
export const headedCard = (title, aside, ...content) =>
  h("section.card", h("div.row.spread", h("h2", title), aside), content);
export const tile = (label, value, note) => h("div.tile", h("span", label), h("b", value), h("small", note));
export const valuesOf = (form) => Object.fromEntries(new FormData(form));

export function page(title, lead, ...content) {
  return h("div.page", h("header", h("h1", title), h("p", lead)), content);
}

/** An option is a value, or a value and its label. */
export function select(options, chosen, attributes) {
  const option = ([value, label = value]) => h("option", { value, selected: value === chosen }, label);
  return h(
    "select",
    attributes,
    options.map((entry) => option([entry].flat())),
  );
}

/** Labelled values, without those that are empty. */
export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => value);
  return h(
    "dl.facts",
    given.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );
}

/** A table breaks no word, and so would grow past the page for a long name. Only such a cell may break anywhere. */
function cellOf(content) {
  const cell = h("div", content);
  const parts = document.createNodeIterator(cell, NodeFilter.SHOW_TEXT);
  for (let part; (part = parts.nextNode()); ) if (LONG_WORD.test(part.data)) cell.classList.add("long");
  return cell;
}

/** `columns` maps each heading to what it shows of an item. On a phone each row becomes a card. */
export function table(columns, items) {
  const cells = (item) =>
    Object.entries(columns).map(([label, show]) => h("td", { "data-label": label }, cellOf(show(item))));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        Object.keys(columns).map((label) => h("th", { scope: "col" }, label)),
      ),
    ),
    h(
      "tbody",
      items.map((item) => h("tr", cells(item))),
    ),
  );
}

export function toast(text) {
  const region = document.getElementById("toast");
  fill(region, h("p", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(region), TOAST_MS);
}

export function failure(error, retry) {
  const stale = error.type === "urn:holdgate:fresh-sign-in";
  return notice(
    "bad",
    h("span", messageOf(error)),
    stale && h("a.button", { href: loginAddress(location.hash.slice(1), { fresh: 1 }) }, "Sign in again"),
    retry && h("button", { type: "button", onclick: retry }, "Try again"),
  );
}

/** Shows a spinner, then what `load` gives, or why it failed. */
export function loaded(load) {
  const slot = h("div.stack");
  const run = async () => {
    fill(slot, spinner());
    fill(slot, await load().catch((error) => failure(error, run)));
  };
  run();
  return slot;
}

/** A button that opens a dialog. */
export const opening = (label, open, selector = "button") =>
  h(selector, { type: "button", onclick: open }, label);

/** A button that is off while its work runs. `make` is `deciding` for one that changes something. */
export function action(selector, label, work, make = h) {
  const onclick = async () => {
    button.disabled = true;
    await work().catch((error) => toast(messageOf(error)));
    button.disabled = false;
  };
  const button = make(selector, { type: "button", onclick }, label);
  return button;
}

/** A form that sends once at a time, and keeps what was typed beside any refusal. */
export function form(submit, ...content) {
  const outcome = h("div");
  const fields = h("fieldset.stack", content, outcome);
  const onsubmit = async (event) => {
    event.preventDefault();
    const values = valuesOf(event.target);
    fields.disabled = true;
    fill(outcome);
    await submit(values).catch((error) => fill(outcome, failure(error)));
    fields.disabled = false;
  };
  return h("form", { onsubmit }, fields);
}

/** A modal form, which closes once `submit` has succeeded. */
export function dialog({ title, confirm, submit, wide = false }, ...content) {
  const buttons = h(
    "div.row.end",
    h("button", { type: "button", onclick: () => box.close() }, confirm ? "Cancel" : "Close"),
    confirm && deciding("button.primary", { type: "submit" }, confirm),
  );
  const send = async (values) => {
    await submit(values);
    box.close();
  };
  const box = h(
    wide ? "dialog.wide" : "dialog",
    { "aria-label": title, onclose: () => box.remove() },
    form(send, h("h2", { tabindex: -1, autofocus: true }, title), content, buttons),
  );
  document.body.append(box);
  box.showModal();
  return box;
}
