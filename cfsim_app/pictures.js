// Saves a figure as the browser has drawn it, so that the server needs no renderer.
if (!window.hasFigureExportListener) {
  window.hasFigureExportListener = true;
  document.addEventListener("click", ({ target }) => {
    const { picture, format } = target.dataset;
    const plot = picture && document.querySelector(`.st-key-plot-${picture} .js-plotly-plot`);
    if (!plot) return;
    const size = { width: plot.clientWidth, height: plot.clientHeight, scale: format === "png" ? 3 : 1 };
    Plotly.downloadImage(plot, { format, filename: picture, ...size });
  });
}
