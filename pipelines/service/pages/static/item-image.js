// <item-image name src>: an item's image or, if it has none that loads, its initials on a colour.
class ItemImage extends HTMLElement {
  connectedCallback() {
    this.ariaHidden = true; // the title is always beside it
    const src = this.getAttribute("src");
    if (!src) return this.showInitials();
    const image = Object.assign(new Image(), { alt: "", loading: "lazy", src });
    image.onerror = () => this.showInitials();
    this.replaceChildren(image);
  }

  showInitials() {
    const name = this.getAttribute("name");
    const words = name.match(/\p{L}[\p{L}\p{N}]*/gu) ?? [name];
    const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
    this.textContent = words.slice(0, 2).map(([first]) => first).join("").toUpperCase();
    this.style.setProperty("--hue", hue);
  }
}

customElements.define("item-image", ItemImage);
