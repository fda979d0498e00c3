// Compiles every WGSL file in a folder with Tint, which checks the uniformity rules that naga does
// not. Any message fails. Usage: node check-shaders.mjs NPM_PREFIX FOLDER
import { readFileSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const [prefix, folder] = process.argv.slice(2);
const { create } = await import(pathToFileURL(createRequire(resolve(prefix, "x")).resolve("webgpu")));
const gpu = create(["backend=null"]);
const device = await (await gpu.requestAdapter()).requestDevice();

async function messages(code) {
  device.pushErrorScope("validation");
  const info = await device.createShaderModule({ code }).getCompilationInfo();
  await device.popErrorScope();
  return [...info.messages].map((message) => `${message.lineNum}: ${message.message}`);
}

const uneven = `@compute @workgroup_size(2) fn main(@builtin(local_invocation_index) lane: u32) {
  if lane == 0u { workgroupBarrier(); }
}`;
const names = readdirSync(folder);
const faults = names.length ? [] : ["there are no shaders to check"];
if (!(await messages(uneven)).length) faults.push("Tint accepts a barrier that is not uniform");
for (const name of names) {
  const found = await messages(readFileSync(join(folder, name), "utf8"));
  faults.push(...found.map((message) => `${name}:${message}`));
}
console.log(faults.join("\n") || `Tint accepts all ${names.length} shader variants`);
process.exit(faults.length ? 1 : 0);
