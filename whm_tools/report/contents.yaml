# The report's sections in order, and the words for each table that contents.py builds.
# A folded table is closed until it is clicked. An empty one is left out, as is an empty section.

Claims:
  ledger:
    title: The ledger
    caption: >-
      A claim differs if any one of its checks misses. It is not shown if a gain has the claimed
      sign, but its interval holds zero. It holds in part if every check agrees and some tasks were
      not run. These rules were tightened after the first runs, and none was loosened. Each claim
      links to its table and to its checks, where the misses are marked.
  checks:
    title: Every check that was run
    folded: true
    caption: >-
      The claims are numbered as in the ledger. A gain is followed by its 95% interval, from long
      blocks of time and resampled seeds. If a run had one seed, the interval leaves out the noise
      of training.

Main results:
  table_1:
    title: "Tables 1 and 8: retrieval quality"
    caption: >-
      Each figure is an AnalogFutureMSE, the mean squared distance from a query's future to its
      neighbours' futures, so lower is better. Pattern picks the pasts that correlate best with the
      query's. Learned, the paper's method, reranks those with a network trained on futures. Its
      controls are Candidate Prior, which reranks them by how useful each has been to all queries,
      and Shuffled Future, which is trained on the wrong futures.
  main_gains:
    title: The gains, with their intervals
    folded: true
    caption: &gains >-
      Each gain is in AnalogFutureMSE. Its 95% interval uses long blocks of time, and resamples the
      seeds where there are several.
  table_15:
    title: "Table 15: which gains are significant"
    caption: >-
      These are the results of the paper's own bootstrap, where "sig." is significant and "n.s." is
      not. The ledger compares them with the published marks.
  table_5:
    title: "Table 5: the other metrics"
    caption: >-
      ForecastMSE is the error of the neighbours' mean future. NDCG and OracleRecall compare the
      ranking with the best possible one, and for those two higher is better.
  table_14:
    title: "Tables 7 and 14: stability over seeds"
    caption: >-
      The spread is the sample standard deviation of AnalogFutureMSE. CV is the same, as a
      percentage of the mean.

Regimes:
  regimes:
    title: The two kinds of evidence
    caption: >-
      The gains are averaged over the horizons, and have 95% intervals. The set weather_repaired is
      Weather with its −9999 readings replaced by the last real ones.
  truth:
    title: The diagnosis against a known truth
    caption: >-
      This counts how often evidence is found on fresh synthetic series. Query-specific evidence
      should be found on cycles, and not on walks.

Robustness:
  robustness:
    title: Do the significant results survive stricter tests?
    caption: >-
      The first column counts the tasks that are significant by the paper's bootstrap. The others
      count those that remain so with blocks at least twice the overlap of futures, with seeds
      resampled, and under Holm's correction over all these comparisons and tasks.
  fragile:
    title: The results that do not
    caption: Each is significant by the paper's bootstrap, and fails at least one stricter test.

Other similarities:
  table_12:
    title: "Table 12: other rules"
    caption: >-
      Each figure is an AnalogFutureMSE. Anchored L2 is a plain distance between pasts that are
      shifted to end at the same level.
  table_3:
    title: "Table 3: the same, averaged over the horizons"
    caption: &errors Each error is an AnalogFutureMSE, so lower is better.
  similarity_gains:
    title: The gains over other rules, with their intervals
    folded: true
    caption: *gains
  table_6:
    title: "Table 6: Learned against SARAF-Matched"
    caption: These are the ends of the difference's 95% interval, by the paper's bootstrap.
  stationarity:
    title: "Appendix D.2: stationarity"
    folded: true
    caption: This score sets how diverse SARAF's neighbours are.
  table_11:
    title: "Table 11: context, network or futures?"
    caption: *errors
  table_13:
    title: "Table 13: anchored L2 within the pool"
    caption: Coverage is the share of L2's neighbours that Pattern's pool holds.
  table_2:
    title: "Table 2: what drives relevance"
    caption: >-
      The gains are averaged over the horizons. The paper's are worked out from its figures for each
      task.

Mechanisms:
  grid:
    title: "Appendix E.2: pool × target"
    caption: >-
      Each figure is an AnalogFutureMSE, and can be compared only with those under the same target.
      The paper gives no figures for this experiment.
  first_study:
    title: "The first study: cross-channel pools and local targets"
    caption: *errors
  table_16:
    title: "Table 16: three ways to scale the target"
    caption: Each figure is an AnalogFutureMSE. The floor is our reading, since no code was published.
  table_17:
    title: "Table 17 and appendix E.4: deconfounding"
    caption: >-
      Each figure is an AnalogFutureMSE. Prior + residual is our reading, since no design was
      published.
  mechanism_gains:
    title: "Appendices E and H.2: the gains, with their intervals"
    folded: true
    caption: *gains

Finance:
  table_9:
    title: "Table 9: retrieval on stocks, with Zero beside it"
    caption: >-
      The methods are ranked by ForecastMSE, on the queries that all of them can answer. Zero
      forecasts no change, and the paper's table leaves it out. Low volatility and Quiet futures
      ignore the query. The stocks are today's members of the index, so there is survivorship bias.
  finance_gains:
    title: The claimed gains, with their intervals
    caption: >-
      Each gain is in ForecastMSE. Its 95% interval uses long blocks of dates, and resamples the
      seeds where there are several.
  table_10:
    title: "Tables 10 and 18: direct forecasters, shrinkage and gating"
    caption: >-
      These are on all test queries, so they cannot be compared with Table 9. Shrinkage and gating
      are our reading.
  best_direct:
    title: The best direct forecaster
    caption: We choose it on validation, among those that each run has. The paper chose on test.
  finance_ablations:
    title: "Appendix K.1: pool size and context"
    caption: >-
      The queries are those of Table 9. Learned (cross) has the local context and a pool of M = 100.
  finance_risk:
    title: Do analogs forecast risk?
    caption: >-
      Each forecast comes from 50 neighbours, on a sample of the queries. The gain is in pinball
      loss, over a normal distribution with an exponentially weighted volatility (EWMA).

PFRP:
  pfrp_errors:
    title: PFRP's Table 2
    caption: >-
      PFRP blends a retrieved forecast into another forecaster, its backbone. As released, its
      training windows retrieve their own futures. Plain PFRP masks those, and follows the paper's
      text where its release does not. The mean is of four horizons.
  pfrp_gains:
    title: Which gains exceed the noise?
    caption: >-
      Each gain, ours and the paper's, is in the mean MSE of the four horizons, or at the one shown.
      The 95% interval is that of the difference, as a share of the backbone's MSE. It uses long
      blocks of windows, and resamples the seeds where there are several. Seed noise is twice the
      standard deviation of a difference between two single runs, and is blank where there was one
      seed.
  pfrp_headline:
    title: The average gain
    caption: The gains in MSE and in MAE are averaged over the data sets that have all four horizons.
  pfrp_horizons:
    title: Each horizon
    folded: true
    caption: >-
      The fusion weight is the retrieved forecast's share. The leaking share is that of training
      windows which retrieve part of their own future.
  pfrp_ablations:
    title: "PFRP's Tables 3 and 4: ablations, and other sizes of bank"
    caption: >-
      Each change is our reading and has one seed, while the whole has the mean of all. Unmasked,
      short exclusion and raw fusion are the release's three departures, one at a time.
  pfrp_ablation_gains:
    title: What the whole gains over each ablation
    folded: true
    caption: Each gain is in MSE, and its 95% interval is made as for PFRP's own gains.
  pfrp_periodicity:
    title: "PFRP's Figure 6: periodicity and the fusion weight"
    caption: >-
      The score is our reading, whose form was chosen to match the paper's two ETT points. The
      paper's figures are read off its plot, which names no backbone.
  pfrp_ranks:
    title: Does the weight rise with periodicity?
    caption: >-
      This is the rank correlation of the fusion weight with the published periodicity score, on
      those data sets of Figure 6 that were run.
  pfrp_costs:
    title: What PFRP costs
    caption: >-
      The costs are at each run's longest horizon, and include the encoder's parameters. Times are
      for one processor core, beside whatever else was running.
  pfrp_build:
    title: Building the encoder and the bank
    caption: The paper's machine was not ours, so the times are only a rough comparison.

The two papers on common ground:
  pfrp_retriever:
    title: PFRP's encoder under the first paper's protocol
    caption: >-
      The gain is over the encoder, with a 95% interval. The anchored encoder picks its positives by
      this protocol's own distance.
  pfrp_rivals:
    title: Other methods on PFRP's benchmark
    caption: >-
      All have 96 steps of input, no calendar and the same training rows. The gain is over Zero, the
      no-change forecast, with a 95% interval.
  pfrp_best:
    title: Our best forecaster against the best published
    caption: >-
      Each MSE is the mean of four horizons. Ours is the one of Scenarios and three guides with the
      least validation error. The published best is the least test error of four. Seed noise is
      twice the standard deviation of a difference between two of our runs of that model. Few sets
      have several seeds, so a gap within the largest noise in this table is a tie.

Beyond the paper:
  guided_means:
    title: "Guided retrieval: how many times lower is its AnalogFutureMSE?"
    caption: >-
      Our Guided retrieval forecasts first, and then picks the futures nearest its forecast. These
      are geometric means over the horizons. No change is a null that never reads the query. The
      best is that of the paper's ten methods on each task, as run here and as published. This
      metric rewards neighbours that huddle round a forecast and so understate the risk, so Guided
      is no source of intervals. ETTh2 and traffic_partial played no part in its design.
  guided:
    title: The same for each task
    caption: >-
      Range coverage is the share of outcomes within the range of the ten neighbours. Ten fair draws
      would hold 0.82.
  guided_ablations:
    title: Where the gain comes from
    caption: >-
      Each figure is an AnalogFutureMSE. With the guide that says no change, none of the gain is
      forecasting skill.
  guided_forecasts:
    title: Does retrieval add to the guide's forecast?
    caption: >-
      These are the ForecastMSE of the guide alone, of no change (Zero), and of each retriever's
      mean path.
  scenarios:
    title: "Scenarios: honest intervals"
    caption: >-
      Our Scenarios adds the forecast errors of like times to today's forecast. Every retriever has
      as many neighbours, on the same sample of queries. Scenarios reads the calendar, 2,048 past
      steps and a larger memory, and the paper's methods do not. Scenarios is fitted to each data
      set, and Chronos is not. The gain is that of Scenarios over the row, in pinball loss, with a
      95% interval from long blocks. Times are for one core.

The forecaster:
  scoreboard_models:
    title: The forecaster on public tasks
    caption: >-
      Relative loss is quantile loss as a share of Seasonal Naive's, as a geometric mean over the
      tasks, so lower is better. Analogs is the forecaster of whm analyze. The leader is Chronos-2
      as published, or TiRex on the tasks where Chronos-2 has no published figure. Some models lack
      some tasks, so the rows are ranked by their ratio to the leader on their own tasks. Chronos-3
      is newer and is reported to be better, and it has no figures here.
  scoreboard_tasks:
    title: Relative loss on each task
    caption: >-
      The published figures are those of AutoGluon's fev (Apache-2.0). Our own run has twenty of its
      tasks, from fev-bench and the Chronos zero-shot benchmark, and we did not run the whole
      benchmarks. Their data are from Lago et al. 2021 (epf), GEFCom2014 (proenfo), BizITObs, the
      ETT, Jena weather and Solar sets, De Vito et al. 2008 (air quality), Hyndman et al. 2008
      (hospital, car parts), Johns Hopkins CSSE (Covid), and the M3, tourism and NN5 competitions.

Your methods: {}  # a table for each metric of each run that has a leaderboard

Runs:
  failed:
    title: Attempts that failed
    caption: Any earlier run of the same name is left out of this report.
  runs:
    title: Finished
    caption: >-
      Only a full run is judged. A run's time leaves out any models that it found in the cache.
  claims_not_run:
    title: Claims that no run here settles
    folded: true
    caption: Each needs a run with the paper's settings.
  missing:
    title: Runs that this folder lacks
    folded: true
    caption: These are the rest of the full reproduction.
