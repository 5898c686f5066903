// A chart takes its width when it is drawn, so those in a closed fold wait.
function draw() {
  const colour = name => getComputedStyle(document.body).getPropertyValue(name).trim();
  for (const chart of document.querySelectorAll(".chart:not(details:not([open]) *)")) {
    const {data, layout} = JSON.parse(chart.querySelector("script").textContent);
    layout.font = {family: "system-ui, sans-serif", size: 12, color: colour("--faint")};
    layout.paper_bgcolor = layout.plot_bgcolor = "rgba(0, 0, 0, 0)";
    layout.yaxis.gridcolor = colour("--line");
    layout.width = chart.clientWidth;
    Plotly.react(chart, data, layout, {displayModeBar: false}).then(() => {
      // Paper has another width, and no script runs once that is known.
      for (const svg of chart.querySelectorAll(".main-svg")) {
        svg.setAttribute("viewBox", `0 0 ${layout.width} ${layout.height}`);
      }
    });
  }
}
draw();
addEventListener("resize", draw);
document.addEventListener("toggle", draw, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

// Paper gets the folded months too, but last, or they would bury what needs attention.
const folded = document.querySelector("details.printed");
if (folded) {
  addEventListener("beforeprint", () => {
    folded.open = true;
    document.querySelector("main").append(folded);
  });
  addEventListener("afterprint", () => document.querySelector("#months").append(folded));
}
