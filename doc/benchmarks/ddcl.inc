.. _bench-ddcl:

DDCL
----

Accuracy is counted after the best one-to-one matching of clusters to classes. Figures are
means of three seeds, with default settings and the true number of clusters. Seconds are
CPU time on one thread. The defaults were chosen while looking at these data sets, so expect
a smaller lead on others.

Against k-means, spectral clustering and UMAP
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.ddcl accuracy``. UMAP and spectral clustering get at most 50 principal
components, as ``DDCLClusterer`` does, and their time includes that PCA. UMAP (umap-learn 0.6.1) has 10
components, 20 neighbours and ``min_dist=0``, and is followed by a Gaussian mixture with 3
starts; its compilation is not timed. Spectral clustering uses 10 neighbours and LOBPCG, and
k-means 10 starts. IDEC is not measured: ClustPy 0.0.3 does not import it without torchvision.

==============  ========  ========  ==========  ======  ===========  ============  ======
accuracy          digits    coil20    mnist10k    usps    pendigits    fashion10k    mean
==============  ========  ========  ==========  ======  ===========  ============  ======
DDCL               0.958     0.869       0.940   0.941        0.892         0.612   0.869
UMAP + mixture     0.881     0.827       0.814   0.857        0.896         0.557   0.805
spectral           0.808     0.830       0.645   0.662        0.725         0.517   0.698
k-means            0.792     0.697       0.541   0.668        0.768         0.486   0.659
==============  ========  ========  ==========  ======  ===========  ============  ======

==============  ========  ========  ==========  ======  ===========  ============  ======
NMI               digits    coil20    mnist10k    usps    pendigits    fashion10k    mean
==============  ========  ========  ==========  ======  ===========  ============  ======
DDCL               0.934     0.928       0.875   0.883        0.845         0.619   0.847
UMAP + mixture     0.904     0.898       0.851   0.876        0.877         0.625   0.838
spectral           0.854     0.889       0.726   0.806        0.782         0.587   0.774
k-means            0.740     0.789       0.502   0.627        0.693         0.515   0.644
==============  ========  ========  ==========  ======  ===========  ============  ======

==============  ========  ========  ==========  ======  ===========  ============  ======
ARI               digits    coil20    mnist10k    usps    pendigits    fashion10k    mean
==============  ========  ========  ==========  ======  ===========  ============  ======
DDCL               0.917     0.839       0.875   0.881        0.800         0.469   0.797
UMAP + mixture     0.821     0.790       0.777   0.832        0.810         0.451   0.747
spectral           0.756     0.768       0.577   0.659        0.565         0.393   0.620
k-means            0.666     0.626       0.380   0.546        0.598         0.351   0.528
==============  ========  ========  ==========  ======  ===========  ============  ======

==============  ========  ========  ==========  ======  ===========  ============  ======
seconds           digits    coil20    mnist10k    usps    pendigits    fashion10k    mean
==============  ========  ========  ==========  ======  ===========  ============  ======
DDCL               1.607     1.657       4.622   5.517        4.021         5.079   3.750
UMAP + mixture     3.081     2.371      17.476  16.692        7.552        19.072  11.041
spectral           0.125     0.383       1.443   0.891        1.502         1.446   0.965
k-means            0.066     0.187       1.187   0.362        0.213         1.051   0.511
==============  ========  ========  ==========  ======  ===========  ============  ======

=============================  ========  ========  ==========  ======  ===========  ============
DDCL                             digits    coil20    mnist10k    usps    pendigits    fashion10k
=============================  ========  ========  ==========  ======  ===========  ============
time / UMAP + mixture             0.522     0.699       0.264   0.330        0.532         0.266
accuracy of the worst seed        0.957     0.859       0.931   0.932        0.875         0.605
=============================  ========  ========  ==========  ======  ===========  ============

UMAP with a mixture is ahead on pendigits by all three measures, and on fashion10k by NMI.

Text and cells
~~~~~~~~~~~~~~

DDCL leads on average, mostly through tweet89, whose clusters have 1 to 249 rows. UMAP with
k-means is ahead on cells and on SURF counts. ``python -m benchmarks.ddcl_kinds embeddings``. "PCA"
is 128 components of unit rows, scaled to length 1 again; UMAP gets those too, and keeps 10
components at ``min_dist=0``. The sets below the mean had less part in choosing the defaults.

========================  ======  =========  ===============  ================
data                        DDCL    k-means    PCA + k-means    UMAP + k-means
========================  ======  =========  ===============  ================
banking77                  0.685      0.627            0.636             0.684
agnews                     0.841      0.841            0.838             0.814
tweet89                    0.811      0.633            0.642             0.631
pbmc700                    0.651      0.645            0.624             0.676
mean                       0.747      0.687            0.685             0.702
pbmc_3protocols            0.598      0.537            0.554             0.608
office_caltech_surf        0.314      0.232            0.295             0.324
office_caltech_googlenet   0.961      0.905            0.944             0.958
========================  ======  =========  ===============  ================

``python -m benchmarks.ddcl_kinds words`` clusters the TF-IDF (``min_df=2``) of the same texts.
LSA is ``TruncatedSVD``, rows of length 1 and k-means.

=========  ======  ===============  ===============
data         DDCL    LSA, 128 axes    LSA, 256 axes
=========  ======  ===============  ===============
banking77   0.423            0.363            0.383
agnews      0.528            0.436            0.425
=========  ======  ===============  ===============

Without the number of clusters
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.ddcl_kinds unknown`` gives the adjusted Rand index, and the median number
that ``n_clusters="auto"`` found. Peers get the same principal components. Leiden is igraph's, on 15
neighbours at resolution 1. HDBSCAN's least cluster is 0.5% of the rows, and at least 10. EVoC has its
defaults, on rows of length 1. A row that a peer calls noise takes the label of its nearest other row.

==========  =========  =======  ======  ========  ================  ======
data          classes    found    DDCL    Leiden    UMAP + HDBSCAN    EVoC
==========  =========  =======  ======  ========  ================  ======
banking77          77       61   0.539     0.339             0.546   0.550
agnews              4        8   0.479     0.323             0.148   0.341
tweet89            89       48   0.858     0.812             0.774   0.571
pbmc700            10        7   0.461     0.498             0.511   0.439
digits             10       15   0.902     0.895             0.879   0.493
coil20             20       17   0.722     0.760             0.559   0.470
mnist10k           10        9   0.825     0.846             0.719   0.749
usps               10       10   0.934     0.791             0.861   0.858
pendigits          10       22   0.779     0.740             0.812   0.343
fashion10k         10        9   0.425     0.431             0.262   0.386
satimage            6        5   0.514     0.391             0.437   0.443
mean                             0.676     0.621             0.592   0.513
==========  =========  =======  ======  ========  ================  ======

Time, as a ratio to one fit of DDCL with the number given, on a shared Xeon. Leiden and EVoC are
several times faster.

==========  ======  ========  ================  ======
data          DDCL    Leiden    UMAP + HDBSCAN    EVoC
==========  ======  ========  ================  ======
banking77    0.632     0.063             1.691   0.133
agnews       0.910     0.174             2.942   0.195
tweet89      0.556     0.055             1.472   0.127
pbmc700      1.547     0.096             1.417   0.161
digits       1.065     0.122             2.698   0.158
coil20       0.930     0.092             1.980   0.134
mnist10k     1.245     0.294             5.819   0.492
usps         0.864     0.219             4.958   0.312
pendigits    0.774     0.188             3.025   0.442
fashion10k   0.680     0.221             4.335   0.416
satimage     1.037     0.235             4.571   0.301
mean         0.931     0.160             3.174   0.261
==========  ======  ========  ================  ======

``python -m benchmarks.ddcl_kinds counting`` draws 200 to 2,000 rows of noise in 2 to 50 columns, blobs
of 20 to 100 rows at least 8 deviations apart, and moons of 300 to 2,000 rows with noise up to 0.08.

==============  ========
data            right
==============  ========
Gaussian noise  10 of 10
uniform noise   10 of 10
3 to 40 blobs   10 of 10
two moons       10 of 10
==============  ========

Rows of a new kind
~~~~~~~~~~~~~~~~~~

``python -m benchmarks.ddcl_kinds novelty`` leaves each of five classes out of ``fit`` in turn, and gives
the AUC of ``score_samples`` for it among 30% of held-out rows. Neither method can tell one garment from
the others.

==========  ======  ====================
data          DDCL    LocalOutlierFactor
==========  ======  ====================
digits       0.996                 0.970
coil20       0.989                 0.835
mnist10k     0.921                 0.902
usps         0.933                 0.917
pendigits    0.971                 0.969
fashion10k   0.660                 0.644
mean         0.912                 0.873
pbmc700      0.776                 0.670
banking77    0.850                 0.723
==========  ======  ====================

The label-free score
~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.ddcl_kinds ranking`` fits nine settings on one seed. The one that ``score``
chooses is within 0.013 of the best in accuracy. The last two columns are the differences between 25
and 5 neighbours. The form of the score was chosen on these sets.

=========  ==================  ========  ======  ================================  =======
data         rank correlation    chosen    best    25 less 5 neighbours: accuracy    score
=========  ==================  ========  ======  ================================  =======
banking77               0.700     0.680   0.693                             0.069    0.008
agnews                  0.700     0.856   0.856                             0.049    0.010
tweet89                 0.833     0.852   0.865                             0.070    0.027
pbmc700                 0.817     0.651   0.653                            -0.001    0.005
digits                  0.932     0.959   0.959                            -0.006   -0.002
=========  ==================  ========  ======  ================================  =======

Learned clusters of images
~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.ddcl images`` compares ``encoder="cnn"`` with its default views and with
``augmentation=None``, which has one seed. A fit with views takes 25 to 55 s on a shared Xeon.
On fashion10k a few partitions of similar modularity score from 0.60 to 0.70, so other settings can
land on a worse one.

==========  ============  =========  ======================
data          with views    without    time, with / without
==========  ============  =========  ======================
mnist10k           0.972      0.935                   0.522
usps               0.966      0.937                   0.629
fashion10k         0.698      0.603                   0.514
==========  ============  =========  ======================

``python -m benchmarks.ddcl images_ablation``, on one seed. The contrast and the graph give the gain.
The published terms add nothing to it.

=============================  ======  ============
variant                          usps    fashion10k
=============================  ======  ============
default                         0.963         0.696
no published term               0.966         0.701
no contrast or neighbour term   0.776         0.662
neighbours as the only views    0.822         0.699
no graph (k-means start)        0.740         0.527
=============================  ======  ============

New rows
~~~~~~~~

``python -m benchmarks.ddcl unseen`` fits on 80% of the rows and predicts the others, with the
matching of the fitted rows.

==========  ========  =====  =====
data          fitted    new    gap
==========  ========  =====  =====
digits         0.946  0.927  0.019
coil20         0.854  0.840  0.014
mnist10k       0.937  0.932  0.005
usps           0.895  0.885  0.010
pendigits      0.904  0.900  0.004
fashion10k     0.637  0.626  0.011
==========  ========  =====  =====

One pass over a stream
~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.ddcl stream`` gives shuffled chunks of 500 rows to ``partial_fit``, and
then predicts all rows, on a Xeon. ``MiniBatchKMeans`` is less accurate, and hundreds of times faster.

=========  ===============  ==================  =================  ====================
data         DDCLClusterer    DDCLClusterer, s    MiniBatchKMeans    MiniBatchKMeans, s
=========  ===============  ==================  =================  ====================
pendigits            0.903              22.747              0.671                 0.048
usps                 0.891              24.701              0.580                 0.064
=========  ===============  ==================  =================  ====================

Simple data
~~~~~~~~~~~

``python -m benchmarks.ddcl simple``. The last row is a failure: the moons touch, and
modularity prefers to split the larger one.

=====================  ======  =========
data                     DDCL    k-means
=====================  ======  =========
5 blobs in 10-D         0.992      0.993
3 blobs that overlap    0.916      0.916
blobs of 1000 and 100   0.989      0.987
iris                    0.900      0.893
wine, scaled            0.961      0.966
two moons               1.000      0.748
two circles             1.000      0.504
moons of 800 and 200    0.656      0.668
=====================  ======  =========

Far more columns than rows
~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.ddcl genes``. The two methods are about level: DDCL is slightly behind on
the data as given, and ahead on standardised columns only through tox171.

==============  ======  =========
data              DDCL    k-means
==============  ======  =========
colon            0.548      0.548
leukemia         0.708      0.755
lymphoma         0.604      0.594
prostate         0.562      0.588
tox171           0.448      0.404
mean, as given   0.574      0.578
==============  ======  =========

==================  ======  =========
data                  DDCL    k-means
==================  ======  =========
colon                0.548      0.548
leukemia             0.708      0.755
lymphoma             0.601      0.625
prostate             0.582      0.588
tox171               0.612      0.458
mean, standardised   0.610      0.595
==================  ======  =========

Ablation
~~~~~~~~

``python -m benchmarks.ddcl ablation``. "Published terms" are the quantisation, balance, entropy,
separation and quadratic terms; alone, they start from k-means.

============================  ========  ======
variant                         digits    usps
============================  ========  ======
default                          0.958   0.941
L_OLS for L_q                    0.958   0.941
no training: the start alone     0.958   0.934
no published term                0.958   0.939
no neighbour term                0.958   0.935
no start term                    0.947   0.892
no graph (k-means start)         0.792   0.662
published terms only, L_q        0.355   0.352
published terms only, L_OLS      0.325   0.339
frozen features (identity)       0.792   0.668
============================  ========  ======

The paper's claims
~~~~~~~~~~~~~~~~~~

``python -m benchmarks.ddcl claims``, on digits. The first two tables are single runs of 300
full-batch steps from k-means, on L_q ("soft") or L_OLS alone, without normalised distances.

With frozen features of total variance 1, L_q merges the prototypes at a high temperature. A
separation of 0 is collapse, and a concentration of 0.1 is a uniform assignment.

====================  ==================  =====================  =================  ====================
  frozen features, T    separation, soft    concentration, soft    separation, ols    concentration, ols
====================  ==================  =====================  =================  ====================
               0.030               1.073                  0.977              1.111                 0.954
               0.100               1.124                  0.892              1.161                 0.872
               0.300               1.449                  0.551              1.670                 0.602
               1.000               0.000                  0.100              2.514                 0.174
               3.000               0.000                  0.100              2.510                 0.106
====================  ==================  =====================  =================  ====================

A linear encoder that is trained too shrinks its output under either objective.

=================  ========================
trained encoder      variance, last / first
=================  ========================
soft                                  0.099
ols                                   0.098
=================  ========================

The correlation between separation and concentration over the epochs of a fit, for which the
paper reports -0.98:

=========================  ========  ========  ========
correlation over epochs      seed 0    seed 1    seed 2
=========================  ========  ========  ========
default                       0.843     0.897     0.890
published terms              -0.540     0.441     0.205
identity                      0.524     0.501     0.462
=========================  ========  ========  ========
