.. _bench-deep_lda:

Deep LDA
--------

:class:`~sklearn_rep.DeepLDATransformer` with its defaults. Seconds are CPU time on one
thread of an AMD EPYC, with torch 2.13.0 and scikit-learn 1.9.1. The defaults were chosen
on these data sets, with other splits and other draws, so expect a little less elsewhere.

Gene expression
~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda genes``. Accuracy over five folds, twice, with scaling
and selection inside the folds. The sets have 62 to 171 rows and 2,000 to 7,129 genes.
"genes" is the median number used, and "seconds" the mean of one fit.

=====================  =======  ==========  ==========  ==========  ========  ======  ==========  =======  =========
model                    colon    leukemia    prostate    lymphoma    tox171    mean    log loss    genes    seconds
=====================  =======  ==========  ==========  ==========  ========  ======  ==========  =======  =========
ours, default            0.856       0.964       0.922       0.964     0.974   0.936       0.228      674      0.989
ours, 50 genes           0.831       0.958       0.912       0.938     0.895   0.907       0.285       50      1.070
ours, identity           0.847       0.979       0.927       0.964     0.974   0.938       0.255     5748      0.166
LDA                      0.799       0.897       0.892       0.881     0.728   0.839       0.479     5748      0.044
shrinkage LDA            0.840       0.971       0.931       0.959     0.982   0.937       2.155     5748      0.027
F-test, shrinkage LDA    0.838       0.958       0.927       0.849     0.778   0.870       1.007       50      0.016
L1 logistic              0.776       0.957       0.927       0.885     0.950   0.899       0.381       36      0.098
L2 logistic              0.833       0.972       0.922       0.927     0.965   0.924       0.289     5748      0.056
=====================  =======  ==========  ==========  ==========  ========  ======  ==========  =======  =========

The F-test keeps 50 genes, and both logistic regressions have ``C=1``. "shrinkage LDA" is
scikit-learn's ``shrinkage="auto"`` model, computed in low-rank form to save time; the
script checks that the two agree.

The default matches shrinkage LDA's accuracy with an eighth of the genes, and its
probabilities are far better. L1 logistic regression is nearly as accurate as our 50 genes
with fewer, and faster. One sample more or less is 0.016 on colon, so differences of 0.01
say little.

Lists of one length
~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda_selection genes cells network``. Each peer chooses as many
standardised columns as we do, and is followed by the better of shrinkage LDA and an
``MLPClassifier`` of our network's size. ``RFE`` wraps logistic regression and drops a fifth of
the columns at a time. It is the peer to beat: ahead of our linear gate on genes, and level
with it on cells.

Five folds, twice:

============  ======  ========  =============  =====  ============
data            ours    F-test    L1 logistic    RFE    ExtraTrees
============  ======  ========  =============  =====  ============
colon, 50      0.831     0.838          0.831  0.831         0.832
leukemia, 50   0.958     0.964          0.971  0.971         0.950
prostate, 50   0.912     0.927          0.922  0.927         0.917
lymphoma, 50   0.938     0.849          0.912  0.938         0.891
tox171, 50     0.895     0.784          0.865  0.918         0.824
mean           0.907     0.872          0.900  0.917         0.883
============  ======  ========  =============  =====  ============

Five folds once, and then four more times:

===========  ======  ========  =============  =====  ============
data           ours    F-test    L1 logistic    RFE    ExtraTrees
===========  ======  ========  =============  =====  ============
pbmc700, 20   0.773     0.763          0.760  0.777         0.737
pbmc700, 20   0.779     0.757          0.748  0.773         0.738
===========  ======  ========  =============  =====  ============

The gate before ``encoder="mlp"`` leads every peer. 30% of the rows are held out:

============  ======  ========  =============  =====  ============
data            ours    F-test    L1 logistic    RFE    ExtraTrees
============  ======  ========  =============  =====  ============
madelon, 10    0.904     0.885          0.604  0.890         0.879
usps, 20       0.928     0.795          0.841  0.903         0.871
mnist10k, 50   0.957     0.840          0.873  0.932         0.880
============  ======  ========  =============  =====  ============

.. _bench-gate-depth:

Depth of a network's gate
~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda_selection depth``, on the splits above. At every depth a step
changes the gates by 2%. "drift" is the growth of the conserved sum over a run on madelon.
"spread" is the share of the gates that its 480 weakest columns keep when none is closed; it
starts at 0.96. A deeper gate drifts less, and turns weak columns down somewhat more, as the
paper says. Its lists are no more accurate.

=======  ======  =========  =======  ========
  depth    usps    madelon    drift    spread
=======  ======  =========  =======  ========
      1   0.924      0.912    0.442     0.811
      2   0.928      0.904    0.065     0.702
      5   0.923      0.896    0.007     0.690
     10   0.922      0.904    0.002     0.665
=======  ======  =========  =======  ========

Stability, rare columns and whole variables
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda_selection frequency``. The columns that reach a
``selection_frequency`` of 0.7, among 1,000 with 100 rows, over ten draws. A planted one differs
by 1.2 standard deviations between two classes.

=========  ======================  ============  =============  ============================
  planted  n_features_to_select      true, mean    false, mean    draws with at most 1 false
=========  ======================  ============  =============  ============================
        0  10                             0.000          0.000                            10
        0  None                           0.000          0.000                            10
        5  10                             4.000          0.000                            10
        5  None                           4.600          0.000                            10
=========  ======================  ============  =============  ============================

``python -m benchmarks.deep_lda_selection rare``. Many columns of caravan are almost always 0.
AUC of the default over 20 seeds, with 30% held out:

=======  ========  ==========
  worst    median    logistic
=======  ========  ==========
  0.733     0.750       0.730
=======  ========  ==========

``python -m benchmarks.deep_lda_selection variables``. AUC on credit_scoring over five folds, with
text columns one-hot encoded and grouped, and medians for empty cells. Five of its 13 variables cost
0.028.

===================  ==================  ==============  ==================
  ours, 5 variables    mlp, 5 variables    ours, all 13    logistic, all 13
===================  ==================  ==============  ==================
              0.798               0.776           0.826               0.830
===================  ==================  ==============  ==================

Short lists from tall tables
~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda tables``. Accuracy over five shuffled folds. The small
leads depend on the split: on unshuffled folds of digits the F-test is ahead.

======================  ======  =======================
data                      ours    F-test, shrinkage LDA
======================  ======  =======================
breast cancer, 5 of 30   0.961                    0.939
digits, 12 of 64         0.895                    0.863
satimage, 5 of 36        0.818                    0.798
usps, 20 of 256          0.852                    0.672
======================  ======  =======================

Planted features
~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda planted``. Ten of 2,000 features differ by 0.7 standard
deviations between two classes of 50 rows. The table gives how many of them are among the
ten selected, as a mean of ten draws. With independent noise the F-test is the better tool.

================  ======  ========
noise               ours    F-test
================  ======  ========
5 shared factors   8.800     7.000
blocks of 50       8.400     7.300
independent        5.300     6.900
================  ======  ========

Speed on wide data
~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda wide``. 200 rows and 20,000 features. Our time covers
the whole path and its inner folds. Memory is the peak of the process, imports included.

========================  =========  =========  =======
model                       seconds    peak MB    ratio
========================  =========  =========  =======
ours, 50 features             5.776        650    1.000
LogisticRegressionCV, L1     11.301        569    1.957
========================  =========  =========  =======

``python -m benchmarks.deep_lda identity``. ``encoder="identity"`` on leukemia
(72 x 7,129), against ``LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto")``.

=========  =================  =======
  ours, s    scikit-learn, s    ratio
=========  =================  =======
    0.269             97.914  363.352
=========  =================  =======

Deep discriminants
~~~~~~~~~~~~~~~~~~

``python -m benchmarks.deep_lda network``. Accuracy of ``encoder="mlp"``, which has
C - 1 outputs, on one split with 30% held out. The peers have their defaults and get
standardised columns. ``MLPClassifier``'s network is smaller than ours; it is faster, and
its log loss is lower.

=============  ======  ========  ===========  ==========  ======  ==========  =========
model            usps    letter    pendigits    satimage    mean    log loss    seconds
=============  ======  ========  ===========  ==========  ======  ==========  =========
ours            0.965     0.974        0.997       0.917   0.963       0.181      9.237
MLPClassifier   0.965     0.949        0.995       0.905   0.953       0.148      6.784
LDA             0.919     0.698        0.877       0.842   0.834       0.749      0.076
=============  ======  ========  ===========  ==========  ======  ==========  =========
