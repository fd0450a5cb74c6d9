// Reads GLB files end to end from standard input, and prints each one's errors and warnings as JSON.
const validator = require("gltf-validator");

(async () => {
  const chunks = [];
  for await (const chunk of process.stdin) chunks.push(chunk);
  const input = Buffer.concat(chunks);
  const reports = [];
  for (let start = 0; start < input.length; ) {
    const end = start + input.readUInt32LE(start + 8);
    const { issues } = await validator.validateBytes(new Uint8Array(input.subarray(start, end)), {
      ignoredIssues: ["UNUSED_OBJECT", "UNSUPPORTED_EXTENSION"],
      maxIssues: 50,
    });
    const faults = issues.messages.filter((issue) => issue.severity <= 1);
    reports.push(faults.map((issue) => `${issue.code} at ${issue.pointer}: ${issue.message}`));
    start = end;
  }
  console.log(JSON.stringify(reports));
})();
