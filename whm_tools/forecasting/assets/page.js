// Draws the charts, and works the search and the downloads. Names reach it only as escaped HTML.
(async () => {
  const packed = Uint8Array.from(atob(document.getElementById("data").textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  const forecasts = d3.csvParseRows(data.files["forecast.csv"]);
  const columns = forecasts.shift();
  const sections = [...document.querySelectorAll(".series")];

  const INK = "#1b2230", FORECAST = "#3d34a5", EPISODE = "#d55e00", AHEAD = "#f3f4f8";
  const ERRORS = {
    forecast: ["Forecast", FORECAST, "solid"],
    equal_weights: ["Equal weights", EPISODE, "dashed"],
    guide: ["Guide alone", "#56b4e9", "dashed"],
    backbone: ["Backbone alone", "#009e73", "solid"],
    seasonal_naive: ["Last cycle", "#e69f00", "solid"],
    no_change: ["No change", "#666666", "dotted"],
    median: ["Past median", "#cc79a7", "dotted"],
  };
  const DASHES = { dashed: "5 3", dotted: "1.5 3" };
  const time = { type: data.dated ? "utc" : "linear", tickFormat: data.dated ? undefined : "d" };
  const hours = (date) => d3.utcFormat(date % 6e4 ? "%H:%M:%S" : date % 864e5 ? "%H:%M" : "%a %-d %b")(date);

  function points([steps, unit, lows, highs]) {
    const value = (whole) => (whole === null ? NaN : whole * unit);
    return Array.from(d3.cumsum(steps), (x, i) => ({ x, y: value(lows[i]), high: highs && value(highs[i]) }));
  }

  function line(rows, stroke, options = {}) {
    if (rows[0].high !== undefined) {
      const range = { x: "x", y1: "y", y2: "high", fill: stroke, fillOpacity: 0.45 };
      return Plot.areaY(rows, { ...range, stroke, strokeWidth: 0.5 });
    }
    const alone = rows.filter((_, i) => isNaN(rows[i - 1]?.y) && isNaN(rows[i + 1]?.y));
    return [
      Plot.line(rows, { x: "x", y: "y", stroke, strokeWidth: 1.4, ...options }),
      Plot.dot(alone, { x: "x", y: "y", fill: stroke, r: 2.5 }),
    ];
  }

  // A flat series gets room around it, so that its rounding errors are not drawn as movement.
  function domain(lines, grain = 0) {
    const [low = 0, high = 0] = d3.extent(lines.flat().flatMap((row) => [row.y, row.high]));
    const margin = high - low > Math.max(grain, 1e-6 * Math.abs(high)) ? 0 : Math.abs(high) / 10 + 10 * grain || 1;
    return [low < 0 ? low - margin : Math.max(low - margin, 0), high + margin];
  }

  function chart(place, { x, y, height, ...options }) {
    const width = place.clientWidth, count = height > 200 ? 6 : 3;
    const scale = d3.scaleLinear().domain(y.domain).nice(2 * count), ticks = scale.ticks(count);
    const tickFormat = y.tickFormat ?? scale.tickFormat(count, Math.abs(y.domain[1]) >= 1e6 ? "s" : undefined);
    place.append(Plot.plot({
      width, height, marginTop: 10, marginRight: 12, marginBottom: data.dated && x.type ? 36 : 22,
      marginLeft: 10 + 7.2 * d3.max(ticks, (tick) => tickFormat(tick).length),
      style: { fontSize: "12px", fontFamily: "inherit", color: "#5a6372" },
      x: { label: null, ticks: Math.max(3, width / 110), tickSize: 4, ...x },
      y: { label: null, domain: scale.domain(), ticks, tickFormat, tickSize: 0, grid: true },
      ...options,
    }));
  }

  function add(place, tag, className = "", textContent = "") {
    return place.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
  }

  function legend(place, entries) {
    const box = add(place, "div", "legend");
    for (const [label, style] of entries) add(box, "span", "", label).style.setProperty("--line", style);
  }

  const shade = (x1, x2) => Plot.rect([0], { x1: () => x1, x2: () => x2, fill: AHEAD });
  const wholeTicks = (low, high, count) => d3.ticks(low, high, count).filter(Number.isInteger);

  const charts = {
    forecast(place, series) {
      const wide = place.clientWidth > 500;
      const past = points(series.past).slice(wide ? 0 : -Math.max(2 * series.times.length, 24)), now = past.at(-1);
      const column = (name) => Array.from(d3.cumsum(series.times), (x, step) => (
        { x, y: +forecasts[series.row + step][columns.indexOf(name)] }
      ));
      const joined = (rows) => (isNaN(now.y) ? rows : [now, ...rows]);
      const middle = column("forecast"), paths = series.paths.map(points);
      const bands = data.levels.map((level) => {
        const highs = column(`hi-${level}`);
        return column(`lo-${level}`).map((row, step) => ({ ...row, high: highs[step].y }));
      });
      const opacity = 0.14, digits = d3.format(`,.${series.decimals}f`);
      const covered = (index) => 1 - (1 - opacity) ** (bands.length - index);
      legend(place, [
        ["Observed", `2px solid ${INK}`],
        ["Forecast", `3px solid ${FORECAST}`],
        ...data.levels.map((level, i) => [`${level}% interval`, `10px solid ${d3.color(FORECAST).copy({ opacity: covered(i) })}`]),
        ...(paths.length ? [["Sample paths", `1px solid ${FORECAST}66`]] : []),
      ]);
      const daily = past.every((row) => row.x % 864e5 === 0);
      const when = data.dated ? d3.utcFormat(daily ? "%a %-d %b %Y" : "%a %-d %b %Y %H:%M") : (x) => `Step ${x}`;
      const tips = [
        ...past.map((row) => ({ ...row, text: `Observed ${digits(row.y)}` })),
        ...middle.map((row, step) => ({
          ...row,
          text: [`Forecast ${digits(row.y)}`, ...bands.map((band, i) => (
            `${data.levels[i]}%: ${digits(band[step].y)} to ${digits(band[step].high)}`
          ))].join("\n"),
        })),
      ];
      chart(place, {
        height: wide ? 370 : 250,
        ariaLabel: "The recent past, the forecast and its intervals",
        x: middle.at(-1).x - past[0].x < 6 * 864e5 && data.dated && !daily ? { ...time, tickFormat: hours } : time,
        y: { domain: domain([past, ...bands], 10 ** -series.decimals) },
        marks: [
          shade(now.x, middle.at(-1).x),
          bands.map((band) => Plot.areaY(joined(band), {
            x: "x", y1: "y", y2: (row) => row.high ?? row.y, fill: FORECAST, fillOpacity: opacity,
          })),
          paths.map((path) => line(joined(path), FORECAST, { strokeWidth: 0.6, strokeOpacity: 0.35, clip: true })),
          line(past, INK),
          line(joined(middle), FORECAST, { strokeWidth: 2.4 }),
          Plot.tip(tips, Plot.pointerX({ x: "x", y: "y", title: (row) => `${when(row.x)}\n${row.text}` })),
        ],
      });
    },

    episodes(place, series) {
      legend(place, [
        ["Now, up to step 0", `2px solid ${INK}`],
        ["The episode, and what followed", `3px solid ${EPISODE}`],
        ["What was expected then", `2px dashed ${FORECAST}`],
      ]);
      const lines = series.episodes.map((one) => [one.episode, one.now, one.expected].map(points));
      const shared = lines.filter((_, rank) => !series.episodes[rank].rescaled).flat();
      place.nextElementSibling.querySelectorAll("figure").forEach((figure, rank) => {
        const [episode, now, expected] = lines[rank], { rescaled, grain } = series.episodes[rank];
        figure.replaceChildren();
        chart(figure, {
          height: 140,
          ariaLabel: `Episode ${rank + 1} beside now`,
          x: { ticks: [episode[0].x, 0, episode.at(-1).x].filter((x) => !x || Math.abs(x) > episode.length / 8), tickFormat: (x) => (x ? d3.format("+d")(x) : "0") },
          y: { domain: rescaled ? domain(lines[rank], grain) : domain(shared, 10 ** -series.decimals) },
          marks: [
            shade(0, episode.at(-1).x),
            line(episode, EPISODE, { strokeWidth: 2.2, strokeOpacity: 0.85 }),
            line(expected, FORECAST, { strokeWidth: 1.2, strokeDasharray: "3 2.5" }),
            line(now, INK, { strokeWidth: 1.1 }),
          ],
        });
        if (rescaled) add(figure, "small", "", "Now is rescaled to this episode.");
      });
    },

    history(place, series) {
      add(place, "h4", "", series.marks.length ? "The whole history, with the episodes' dates marked" : "The whole history");
      const history = points(series.history), end = history.at(-1).x;
      const marks = d3.sort([...series.marks, ["now", end]], ([, x]) => x).map(([label, x]) => (
        { label, x, colour: label === "now" ? INK : "#b94f00" }
      ));
      // Labels keep clear of one another and within the chart, and a line leads to each.
      function labels(_, scales, __, { width, marginTop }) {
        const group = d3.create("svg:g").attr("font-weight", 600), gap = Math.min(18, (width - 45) / marks.length);
        let room = width + 18;
        marks.toReversed().forEach(({ label, x, colour }, i) => {
          const at = room = Math.max(Math.min(scales.x(x), room - (i < 2 ? 28 : gap)), 8 + gap * (marks.length - 1 - i));
          group.append("path").attr("d", `M${at} 15L${scales.x(x)} ${marginTop}`).attr("stroke", colour).attr("stroke-width", 0.7);
          group.append("text").attr("x", at).attr("y", 11).attr("fill", colour).text(label);
        });
        return group.node();
      }
      chart(place, {
        height: 170, marginTop: 28,
        ariaLabel: "The whole history",
        x: { ...time, domain: [history[0].x, end] },
        y: { domain: domain([history]) },
        color: { type: "identity" },
        marks: [
          line(history, "#8b93a1", { strokeWidth: 1 }),
          Plot.ruleX(marks, { x: "x", stroke: "colour", strokeWidth: 1.3 }),
          labels,
        ],
      });
    },

    backtest(place, series) {
      const pair = add(place, "div", "pair"), left = add(pair, "div"), right = add(pair, "div");
      const coverage = points(series.coverage), level = data.judged;
      const errors = Object.entries(series.errors).map(([name, one]) => [points(one), ...ERRORS[name]]);
      const x = { ticks: wholeTicks(1, coverage.at(-1).x, 6), tickFormat: "d" };
      const mean = (rows) => d3.mean(rows, (row) => row.y);
      const naive = d3.min(["no_change", "seasonal_naive", "median"], (name) => mean(points(series.errors[name])));
      // A naive rule that is far off would flatten the lines that matter.
      const seen = errors.filter(([rows]) => mean(rows) <= 2 * Math.max(naive, mean(errors[0][0])));
      const top = Math.max(d3.max(seen.flatMap(([rows]) => rows), (row) => row.high ?? row.y), 10 ** -series.decimals);
      add(left, "h4", "", "Mean absolute error, by steps ahead");
      legend(left, seen.map(([, label, colour, style]) => [label, `2px ${style} ${colour}`]));
      chart(left, {
        height: 190, x, y: { domain: [0, top] },
        ariaLabel: "The backtest's error at each step",
        marks: seen.toReversed().map(([rows, , colour, style]) => line(rows, colour, {
          strokeDasharray: DASHES[style], strokeWidth: colour === FORECAST ? 2.4 : 1.5,
        })),
      });
      add(right, "h4", "", `Outcomes inside the ${level}% interval, by steps ahead`);
      legend(right, [["Found", `2px solid ${FORECAST}`], ["Promised", `1px dashed ${INK}`]]);
      chart(right, {
        height: 190, x, y: { domain: [0, 100], tickFormat: (share) => `${share}%` },
        ariaLabel: "The backtest's coverage at each step",
        marks: [Plot.ruleY([level], { stroke: INK, strokeDasharray: "4 3" }), line(coverage, FORECAST, { strokeWidth: 2.4 })],
      });
    },
  };

  function unpack(places) {
    for (const place of places) {
      place.innerHTML = data.parts[place.dataset.part];
      delete place.dataset.part;
    }
  }

  function draw(section) {
    if (!section.open || section.hidden || section.drawnAt === section.clientWidth) return;
    section.drawnAt = section.clientWidth;
    unpack(section.querySelectorAll("[data-part]"));
    for (const place of section.querySelectorAll("[data-chart]")) {
      place.replaceChildren();
      charts[place.dataset.chart](place, data.series[section.dataset.index]);
    }
  }

  function workTheSearch(tools) {
    const [search, show, sort, count] = tools.children;
    const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().trim();
    const names = sections.map((section) => folded(section.querySelector("h2").textContent));
    let opened;
    function filter() {
      const wanted = folded(search.value);
      sections.forEach((section, i) => {
        const tagged = !show.value || section.dataset.tags.split(" ").includes(show.value);
        section.hidden = !(tagged && names[i].includes(wanted));
      });
      const found = sections.filter((section) => !section.hidden), digits = d3.format(",");
      count.value = `${digits(found.length)}${found.length < sections.length ? ` of ${digits(sections.length)}` : ""} series`;
      if (opened && found.length > 1) opened.open = false;
      if (found.length === 1 && !found[0].open) (opened = found[0]).open = true;
      found.forEach(draw);
    }
    search.oninput = show.onchange = filter;
    sort.onchange = () => {
      const ordered = d3.sort(sections, (section) => +(section.dataset[sort.value] ?? Infinity));
      for (const section of ordered) section.parentNode.append(section);
    };
    filter();
  }

  document.body.classList.add("live");
  unpack(document.querySelectorAll(".sketch[data-part]"));
  for (const section of sections) section.ontoggle = () => draw(section);
  new ResizeObserver(() => requestAnimationFrame(() => sections.forEach(draw))).observe(document.body);
  document.querySelectorAll(".tools").forEach(workTheSearch);
  for (const button of document.querySelectorAll("[data-file]")) {
    button.onclick = () => {
      const download = button.dataset.file, file = new Blob([data.files[download]], { type: "text/csv" });
      Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download }).click();
      if (window.top === window) return; // a frame may forbid downloads, and gives no sign of it
      const copy = document.querySelector(".copy");
      copy.hidden = false;
      copy.control.value = data.files[download].replace(/^\ufeff/, "");
      copy.control.select();
    };
  }
})();
