// The page with the key is never stored, so Back could not show it. Its place in the tab's history keeps the form
// instead, and sends it again. The server repeats the key for a short time only.
const sent = document.querySelector("[data-sent]");
const form = document.querySelector("form[method=post]");
if (sent) {
  history.replaceState({ sent: JSON.parse(sent.dataset.sent) }, "", "/join");
} else if (form && history.state?.sent) {
  for (const [name, value] of Object.entries(history.state.sent)) form.elements[name].value = value;
  history.replaceState(null, "");
  // Sent before the page has loaded, the form takes this page's place in the history.
  form.submit();
}
