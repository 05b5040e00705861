// The dialog in which a person connects, reviews what they sign, and sees what became of it.

import { type Child, button, callout, fill, h } from "./dom.js";

export class Dialog {
  private readonly heading = h("h2", { dir: "auto" });
  private readonly status = h("div", { className: "stack tight", role: "status" });
  private readonly buttons = h("div", { className: "buttons" });
  private readonly element = h("dialog", {}, this.heading, this.status, this.buttons);

  constructor(title: string) {
    this.retitle(title);
    this.element.addEventListener("close", () => {
      // It may have been shown again since it was closed.
      if (!this.element.open) this.element.remove();
    });
    this.open();
  }

  get isOpen() {
    return this.element.open;
  }

  retitle(title: string) {
    fill(this.heading, title);
    this.element.ariaLabel = this.heading.textContent;
  }

  close() {
    this.element.close();
  }

  /** Tells what is being waited for. `leave` labels the button that closes the dialog. */
  wait(text: string, leave = "Cancel") {
    this.show([h("p", { className: "waiting" }, text)], leave);
  }

  /** Offers `choices`, and gives the one that is taken, unless the dialog is closed. */
  choose<T>(content: Child[], choices: [label: Child, value: T][], leave = "Cancel"): Promise<T | undefined> {
    return new Promise((resolve) => {
      if (!this.isOpen) resolve(undefined);
      this.element.addEventListener("close", () => {
        resolve(undefined);
      });
      const choice = ([label, value]: [Child, T]) =>
        button(label, () => {
          resolve(value);
        }, choices.length === 1);
      const buttons = choices.map(choice);
      if (choices.length === 1) this.show(content, leave, ...buttons);
      else this.show([...content, h("div", { className: "options" }, ...buttons)], leave);
    });
  }

  /** The last word is shown even if the dialog was closed meanwhile. */
  end(...content: Child[]) {
    this.open();
    this.show(content, "Close");
  }

  fail(sentence: string) {
    this.end(callout(sentence));
  }

  private open() {
    if (this.isOpen) return;
    document.getElementById("wallet")?.append(this.element);
    this.element.showModal();
  }

  /** The focus goes to the button that signs nothing, so that a second Enter does no harm. */
  private show(content: Child[], leave: string, ...others: Child[]) {
    const close = button(leave, () => {
      this.close();
    });
    fill(this.status, ...content);
    fill(this.buttons, close, ...others);
    close.focus({ preventScroll: true });
  }
}
