// The draft: its keys, its list of completions and its pictures.

import { byId, closest, parse, replace, toast } from "./dom.js";
import { remember } from "./drafts.js";
import { act, decode } from "./server.js";

/** @typedef {{name: string, data: string}} Picture `data` is base64. */
/** @typedef {{path: string, part: string, text?: string}} Excerpt What an editor attaches. */

/** @type {WeakMap<Element, Excerpt>} */
const labelled = new WeakMap();
/** The file behind each thumbnail. @type {WeakMap<Element, File>} */
const files = new WeakMap();

/** The prompt that was last put back, until the next key. */
let offered = "";

const thumbnails = () => [...(byId("attached")?.children ?? [])];
const options = () => [...document.querySelectorAll("#completions [role=option]")];

function draft() {
  const field = byId("draft");
  return field instanceof HTMLTextAreaElement ? field : undefined;
}

/** @returns {Promise<Picture[]>} */
export function pictures() {
  const encode = (/** @type {File} */ file) =>
    /** @type {Promise<Picture>} */ (
      new Promise((resolve, reject) => {
        const reader = new FileReader();
        reader.onload = () => resolve({ name: file.name, data: String(reader.result).replace(/^.*,/, "") });
        reader.onerror = () => reject(reader.error ?? new Error(file.name));
        reader.readAsDataURL(file);
      })
    );
  return Promise.all(
    thumbnails()
      .flatMap((thumbnail) => files.get(thumbnail) ?? [])
      .map(encode),
  );
}

export function excerpts() {
  return thumbnails().flatMap((label) => labelled.get(label) ?? []);
}

/** A newer one replaces an older of the same name. @param {Excerpt[]} chosen */
export function attachExcerpts(chosen) {
  for (const excerpt of chosen) {
    const [label] = parse('<button type="button" class="excerpt mono"></button>');
    if (!(label instanceof HTMLElement)) return;
    label.title = excerpt.path + excerpt.part;
    label.textContent = excerpt.path.replace(/^.*[\\/]/, "") + excerpt.part;
    label.ariaLabel = `${byId("attached")?.dataset.remove ?? ""} ${label.textContent}`;
    thumbnails()
      .find((old) => old.getAttribute("title") === label.title)
      ?.remove();
    labelled.set(label, excerpt);
    byId("attached")?.append(label);
  }
}

/** @param {number} count */
export function clearAttached(count) {
  for (const thumbnail of thumbnails().slice(0, count)) thumbnail.remove();
  choose(undefined);
}

/**
 * @param {string} text
 * @param {Picture[]} returned
 */
export function restore(text, returned) {
  const field = draft();
  if (!field) return;
  field.value = [text, field.value].filter(Boolean).join("\n");
  offered = text;
  remember(field);
  attach(returned.map(({ name, data }) => new File([decode(data)], name)));
}

/** @param {Iterable<File>} chosen */
function attach(chosen) {
  for (const file of chosen) {
    const [thumbnail] = parse('<button type="button"><img></button>');
    const image = thumbnail?.querySelector("img");
    if (!thumbnail || !image) return;
    image.onload = () => URL.revokeObjectURL(image.src);
    [image.src, image.alt] = [URL.createObjectURL(file), file.name];
    thumbnail.ariaLabel = `${byId("attached")?.dataset.remove ?? ""} ${file.name}`;
    files.set(thumbnail, file);
    byId("attached")?.append(thumbnail);
  }
}

/** With nothing, it closes the list. @param {Element | undefined} option */
function choose(option) {
  if (!option) byId("completions")?.replaceChildren();
  for (const other of options()) other.ariaSelected = String(other === option);
  option?.scrollIntoView({ block: "nearest" });
  draft()?.setAttribute("aria-activedescendant", option?.id ?? "");
}

/** @param {HTMLTextAreaElement} field */
async function complete(field) {
  const before = () => field.value.slice(0, field.selectionStart);
  const asked = before();
  choose(undefined);
  if (!/^\/\S*$|@[^\n]{0,200}$/.test(asked)) return;
  const folder = field.form?.querySelector("input[name=folder]");
  const [patch] = await act({
    do: "complete",
    before: asked,
    folder: folder instanceof HTMLInputElement ? folder.value : "",
  });
  const list = byId("completions");
  if (!list || patch?.op !== "set" || asked !== before()) return;
  replace(list, patch.html);
  choose(options()[0]);
}

/**
 * Whether that changed more than a space, so that the draft is not yet what the user meant to send.
 * @param {HTMLTextAreaElement} field
 * @param {HTMLElement} option
 */
function accept(field, { dataset: { typed = "", completed = "" } }) {
  field.setRangeText(completed, field.selectionStart - typed.length, field.selectionStart, "end");
  field.focus();
  field.dispatchEvent(new Event("input", { bubbles: true }));
  return completed.trim() !== typed;
}

/**
 * @param {KeyboardEvent} event
 * @param {HTMLTextAreaElement} field
 */
function press(event, field) {
  const all = options();
  const index = all.findIndex((option) => option.ariaSelected === "true");
  const chosen = all[index];
  // On a touch keyboard Enter makes a new line, and the button sends.
  const sends = event.key === "Enter" && !event.shiftKey && !matchMedia("(pointer: coarse)").matches;
  if (chosen && ["ArrowDown", "ArrowUp"].includes(event.key)) {
    choose(all.at((index + (event.key === "ArrowDown" ? 1 : -1)) % all.length));
  } else if (chosen && event.key === "Escape") {
    choose(undefined);
  } else if (chosen instanceof HTMLElement && (sends || event.key === "Tab")) {
    if (!accept(field, chosen) && sends) field.form?.requestSubmit();
  } else if (sends) {
    field.form?.requestSubmit();
  } else if (event.key === "Escape") {
    byId("stop")?.click();
  } else if (event.key === "ArrowUp" && !field.value) {
    byId("unqueue")?.click();
  } else {
    return;
  }
  event.preventDefault();
}

export function watchComposer() {
  document.addEventListener("keydown", (event) => {
    const field = draft();
    // Enter also confirms a word of an input method. Safari reports that only by the key's code.
    if (field && event.target === field && !event.isComposing && event.keyCode !== 229) press(event, field);
  });
  // A command such as /redo takes the place of a prompt that was just put back.
  document.addEventListener("beforeinput", ({ target, data }) => {
    const field = draft();
    if (!field || target !== field) return;
    if (data?.startsWith("/") && offered && field.value === offered) {
      field.value = "";
      byId("attached")?.replaceChildren();
    }
    offered = "";
  });
  document.addEventListener("input", ({ target }) => {
    const field = draft();
    if (field && target === field) complete(field).catch(toast);
    if (target instanceof HTMLInputElement && target.id === "files") {
      attach(target.files ?? []);
      target.value = "";
    }
  });
  document.addEventListener("click", (event) => {
    const [field, option] = [draft(), closest(event, "#completions [role=option]")];
    if (field && option) accept(field, option);
    if (closest(event, "#attach")) byId("files")?.click();
    closest(event, "#attached button")?.remove();
  });
  const take = (/** @type {Event} */ event, /** @type {DataTransfer | null} */ transfer) => {
    if (!draft() || !transfer?.files.length) return;
    event.preventDefault();
    attach(transfer.files);
  };
  // A spreadsheet puts a picture of its cells beside their text.
  document.addEventListener(
    "paste",
    (event) => event.clipboardData?.getData("text/plain") || take(event, event.clipboardData),
  );
  document.addEventListener("drop", (event) => take(event, event.dataTransfer));
  document.addEventListener(
    "dragover",
    (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault(),
  );
}
