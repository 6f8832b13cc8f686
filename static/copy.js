// Copy buttons. The clipboard needs HTTPS or localhost; elsewhere the text is selected for the visitor to copy.
for (const button of document.querySelectorAll("[data-copy]")) {
  const text = button.closest(".snippet").querySelector("pre");
  const label = button.firstChild;
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      label.data = "Copied";
    } catch {
      getSelection().selectAllChildren(text);
      label.data = "Selected";
    }
    setTimeout(() => (label.data = "Copy"), 2000);
  });
}
