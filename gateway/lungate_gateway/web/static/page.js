// Every page works without this script. It shows an upload's progress, and keeps the chosen file after a refusal.
"use strict";

const element = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// Back may revive a page from memory, without asking the server who is signed in by now.
addEventListener("pageshow", (event) => {
  if (event.persisted) {
    document.body.replaceChildren();
    location.reload();
  }
});

document.addEventListener("submit", (event) => {
  if (event.target.id === "upload") {
    event.preventDefault();
    upload(event.target);
  }
});

// A confirmation is about the file and details that raised the question, and no others.
document.addEventListener("input", (event) => {
  if (event.target.id !== "confirmed") element("contradiction")?.remove();
});

function upload(form) {
  if (form.film.files[0].size > Number(form.dataset.maxBytes)) return showProblem(form.dataset.tooLarge);
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  request.setRequestHeader("X-Requested-With", "XMLHttpRequest");
  request.upload.onprogress = ({ loaded, total }) => showProgress(`Uploading, ${Math.floor((100 * loaded) / total)}%`);
  request.upload.onload = () => showProgress("Screening the film");
  request.onloadend = () => showAnswer(form, request);
  request.send(new FormData(form));
  element("problem").hidden = true;
  showProgress("Uploading");
}

function showAnswer(form, request) {
  const address = request.getResponseHeader("Location");
  if (address) {
    form.reset();
    return location.assign(address);
  }
  showProgress("");
  const page = parse(request.responseText);
  const refused = page.getElementById("upload");
  if (!refused) {
    const cause = request.status ? `The server answered with the status ${request.status}.` : "The connection failed.";
    const ours = page.querySelector("[role=alert]")?.textContent;
    return showProblem(ours ?? `${cause} Press Screen to try again, which will not make a second case.`);
  }
  refused.querySelector("#film").replaceWith(form.film);
  form.replaceWith(refused);
  refused.querySelector("[role=alert][tabindex]:not([hidden]), [aria-invalid]")?.focus();
}

function showProgress(words) {
  element("progress").textContent = words;
  element("upload").querySelector("fieldset").disabled = Boolean(words);
}

function showProblem(words) {
  Object.assign(element("problem"), { textContent: words, hidden: false }).focus();
}

// The e-mail is sent after the result is shown, so ask until it is known how that went.
async function watchMail(milliseconds) {
  const mail = element("mail");
  while (mail.dataset.state === "sending") {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    milliseconds = Math.min(2 * milliseconds, 3000);
    const html = await fetch(location.href).then((response) => response.text(), () => null);
    if (html === null) continue;
    const latest = parse(html).getElementById("mail");
    if (!latest) return; // the session has ended, or the case is gone
    if (latest.dataset.state !== "sending") mail.replaceChildren(...latest.childNodes);
    mail.dataset.state = latest.dataset.state;
  }
}

if (element("mail")) watchMail(300);
if (element("print")) Object.assign(element("print"), { hidden: false, onclick: () => print() });
