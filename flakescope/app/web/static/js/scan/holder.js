// A finished overview: say what is on each chip, correct its outline, and start the scan.

import { about, get, post } from "../lib/api.js";
import { busy } from "../lib/dialogs.js";
import { fill, h, loadImage } from "../lib/dom.js";
import { counted, materialOptions, moment } from "../lib/format.js";
import { choice, field, NUMBER, tick, valuesOf } from "../lib/forms.js";
import { apply, grown, matrixOf, scaleOf } from "../lib/geometry.js";
import { icon } from "../lib/icons.js";
import { go } from "../lib/router.js";
import { pictureIn, Viewer } from "../viewer/viewer.js";
import { OutlineEditor } from "./outlines.js";

const MODES = [
  ["stop", "stop for each tile"],
  ["fly", "on the fly"],
];

export default async function holder({ scan: id, started_at }, signal) {
  const [lab, overview] = await Promise.all([about(), get(`/overviews/${id}`)]);
  const toStage = matrixOf(overview.pixel_to_stage);
  const image = await loadImage(overview.url);
  const frame = [0, 0, image.naturalWidth, image.naturalHeight];
  const viewer = new Viewer(signal, { label: "The holder", unitUm: scaleOf(toStage) });
  viewer.pictures.append(pictureIn(frame, overview.url));
  viewer.fit(grown(frame, frame[2] / 50));

  const [forms, start] = [h("div.stack"), h("button.primary")];
  const chosen = () => editor.chips.filter((chip) => !chip.skipped);
  const editor = new OutlineEditor(viewer, (chip) => {
    chip.form ??= forms.appendChild(chipForm(lab, chip, editor));
    for (const each of editor.chips) each.form?.classList.toggle("current", each === chip);
    fill(start, icon("play"), `Scan ${counted(chosen().length, "chip")}`);
    start.disabled = !chosen().length;
  });
  for (const [ring] of overview.outlines_um)
    editor.add(ring.slice(0, -1).map((corner) => apply(toStage.inverse(), corner)));
  if (editor.chips.length) editor.select(editor.chips[0]);
  else Object.assign(start, { textContent: "Scan", disabled: true });

  const common = commonFields(localStorage.person || lab.person);
  const settings = settingsFields(overview);
  async function scan() {
    const { objective, mode, closeups, count } = valuesOf(settings);
    const described = ({ form, corners }) => {
      const { scanned, ...facts } = valuesOf(form);
      return { ...valuesOf(common), ...facts, outline_um: corners.map((corner) => apply(toStage, corner)) };
    };
    const started = await post("/scans", {
      rig: overview.rig.file,
      overview: id,
      chips: chosen().map(described),
      raster: { ...overview.raster, objective, mode },
      revisit: closeups ? { ...overview.revisit, objective: closeups, count } : null,
    });
    go(`/scan/${started.scan}`);
  }

  const advice = editor.chips.length
    ? "Drag a corner to move it, or a dot between two to add one. A double click removes a corner."
    : "The overview shows no chip. Check the light and take another, or draw the chips by hand.";
  const form = h(
    "form.stack",
    { onsubmit: (event) => (event.preventDefault(), busy(start, scan)) },
    h("h1", "What is on the holder?"),
    h(
      "p.hint",
      `Seen ${moment(started_at)}. If a chip has moved since, `,
      h("a", { href: "/scan" }, "look again"),
      ".",
    ),
    h("p.hint", advice),
    h("section", h("h3", "Every chip"), common),
    forms,
    h(
      "div.row",
      h("button.small", { type: "button", onclick: () => editor.drawNew() }, icon("plus"), "Draw another chip"),
    ),
    h("section", h("h3", overview.rig.name), settings),
    h("div.pinned", start),
  );
  return h("div.workbench", viewer.element, h("aside", form));
}

function chipForm(lab, chip, editor) {
  const fields = h(
    "fieldset.fields",
    choice("Material", "material", [["", "choose…"], ...materialOptions(lab)], "", { required: true }),
    field("Label", "label", "", {
      placeholder: "automatic",
      title: "A label that the lab already has makes this a rescan",
    }),
    field("Layers", "layers", "", { placeholder: "as usual" }),
    field("or thickness, nm", "thickness_nm", "", { placeholder: "e.g. 10-40" }),
    field("Crystal", "crystal"),
    field("Slot", "slot"),
  );
  function include({ target }) {
    fields.disabled = fields.hidden = chip.skipped = !target.checked;
    editor.select(chip);
  }
  const title = tick(h("b", `Chip ${chip.number}`), "scanned", true, { onchange: include });
  return h(
    "div.item",
    { role: "group", "aria-label": `Chip ${chip.number}`, onfocusin: () => editor.select(chip) },
    title,
    fields,
  );
}

function commonFields(person) {
  return h(
    "div.fields",
    field("Oxide, nm", "oxide_nm", localStorage.oxideNm, {
      ...NUMBER,
      min: 50,
      max: 320,
      placeholder: "e.g. 90 or 285",
      onchange: ({ target }) => (localStorage.oxideNm = target.value),
    }),
    field("Owner", "owner", person),
    field("Box", "box"),
    field("Exfoliated", "exfoliated_on", "", { type: "date" }),
  );
}

function settingsFields({ rig, raster, revisit }) {
  return h(
    "div.fields",
    choice("Objective", "objective", rig.objectives, raster.objective),
    choice("Stage", "mode", MODES, raster.mode),
    choice("Close-ups", "closeups", [["", "none"], ...rig.objectives], revisit?.objective),
    field("of the best", "count", revisit?.count ?? 10, { type: "number", min: 0, max: 2000 }),
  );
}
