"""Checks BPMN files against the schema, and then edits and saves each in bpmn-js.

modeler.py NODE_MODULES FILE...
"""

import shutil
import sys
from pathlib import Path

import xmlschema
from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# As an analyst would: nudge every shape, and change an objective where it is shown.
EDIT = """async (xml) => {
  const modeler = new BpmnJS({ container: "#canvas" });
  const { warnings } = await modeler.importXML(xml);
  const [modeling, elements] = [modeler.get("modeling"), modeler.get("elementRegistry")];
  for (const shape of elements.filter((it) => /Task|Gateway|Annotation/.test(it.type))) {
    modeling.moveElements([shape], { x: 2, y: 2 });
  }
  const note = elements.find((it) => it.businessObject.text?.includes("mttr"));
  modeling.updateLabel(note, "mttr <= 5min");
  const saved = await modeler.saveXML({ format: true });
  return [warnings.map((it) => it.message), saved.xml];
}"""


def main(modules: Path, files: list[Path]) -> None:
    schema_file = modules / "bpmn-moddle/resources/bpmn/xsd/BPMN20.xsd"
    schema = xmlschema.XMLSchema(schema_file, allow="local")
    chromium = shutil.which("chromium")
    assert chromium, "`chromium` is not installed: run tests/run"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.add_script_tag(path=modules / "bpmn-js/dist/bpmn-modeler.production.min.js")
        for file in files:
            schema.validate(file)
            page.evaluate("document.body.innerHTML = '<div id=canvas></div>'")
            warnings, saved = page.evaluate(EDIT, file.read_text())
            assert not warnings, warnings
            file.with_suffix(".saved.bpmn").write_text(saved)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
