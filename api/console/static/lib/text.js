// Model output is hostile text. These find what would not show, as holdgate.schemas.text does.

const BLANK = String.raw`\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\u{e0100}-\u{e01ef}`;
const hiddenBut = (kept) => new RegExp(String.raw`((?:(?![${kept}])[\p{C}\p{Z}${BLANK}])+)`, "gu");

export const HIDDEN_IN_LINE = hiddenBut(" ");
export const HIDDEN_IN_BLOCK = hiddenBut(String.raw` \n\t`);

const NAMED = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const hex = (code, width) => code.toString(16).padStart(width, "0");

function escapeOne(character) {
  const code = character.codePointAt(0);
  if (code < 0x100) return NAMED[character] ?? `\\x${hex(code, 2)}`;
  return code < 0x10000 ? `\\u${hex(code, 4)}` : `\\U${hex(code, 8)}`;
}

export const escapes = (run) => Array.from(run, escapeOne).join("");
export const visible = (text) => text.replace(HIDDEN_IN_LINE, escapes);

/** Parses JSON so that JSON.stringify writes each number as it was. Undefined where the browser cannot. */
export function parseExactly(text) {
  if (!JSON.rawJSON) return undefined;
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" ? JSON.rawJSON(source) : value,
  );
}

/** The same JSON for a text area: indented, with nothing in it that does not show. */
export function editableJson(text) {
  const asUnits = (run) => run.replace(/[^]/g, (unit) => `\\u${hex(unit.charCodeAt(0), 4)}`);
  return (JSON.stringify(parseExactly(text), null, 2) ?? text).replace(HIDDEN_IN_BLOCK, asUnits);
}
