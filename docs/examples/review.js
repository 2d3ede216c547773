// Reviews each changed file on its own, then merges the findings into one report.
export const meta = { name: "review", description: "Review the changes since a commit" };

const base = args ?? "HEAD";
const quoted = `'${String(base).replaceAll("'", "'\\''")}'`;
const listing = await tools.bash({ command: `git diff --name-only ${quoted} --` });
const files = listing.split("\n").filter((line) => line && line !== "(no output)");
if (files.length === 0) return "Nothing has changed.";

phase(`Reviewing ${files.length} files`);
const schema = {
  type: "object",
  properties: { findings: { type: "array", items: { type: "string" } } },
  required: ["findings"],
};
const reviews = await pipeline(
  files,
  (file) => agent(`Review the change to ${file} since ${base}. Report only real faults.`, { type: "explore", label: file, schema }),
  ({ findings }, file) => findings.map((finding) => `${file}: ${finding}`),
);

const findings = reviews.flat();
if (findings.length === 0) return "No faults were found.";
phase("Merging");
return agent(`Merge these findings into one report, worst first:\n${findings.join("\n")}`, { type: "explore", label: "merge" });
