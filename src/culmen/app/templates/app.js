// The pages work without this. It refuses a large file before it is sent, and finds the control
// that a message points to.
for (const chooser of document.querySelectorAll("input[type=file]")) {
  chooser.addEventListener("change", () => {
    const tooLarge = chooser.files[0]?.size > Number(chooser.dataset.limit);
    chooser.setCustomValidity(tooLarge ? chooser.dataset.refusal : "");
    const other = chooser.form.querySelector("[name=rows][value=other]");
    if (chooser.reportValidity() && other) other.checked = true;
  });
}
const [problem, remedy] = ["#message", "[aria-invalid=true]"].map((one) => document.querySelector(one));
if (problem && remedy) {
  const link = Object.assign(document.createElement("a"), { href: "#", textContent: "Go to that choice." });
  link.addEventListener("click", (event) => (event.preventDefault(), remedy.focus()));
  problem.append(" ", link);
}
problem?.focus();
