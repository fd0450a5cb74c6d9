// That Open's converter, as its manual uses it: node fragments.mjs PACKAGES MODEL.ifc OUT.frag
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [packages, model, target] = process.argv.slice(2);
const { IfcImporter } = await import(pathToFileURL(join(packages, "@thatopen/fragments/dist/index.mjs")));
const importer = new IfcImporter();
importer.wasm = { absolute: true, path: join(packages, "web-ifc/") };
writeFileSync(target, await importer.process({ bytes: readFileSync(model) }));
