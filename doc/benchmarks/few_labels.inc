.. _bench-few_labels:

Few labels
----------

Accuracy on 30% of held-out rows, over three splits and draws of labels, on a Xeon. Classes of under
20 rows are left out. "raw" is ``LogisticRegression(C=30)`` on the labelled rows, centred and scaled
to a total variance of 1. The defaults were chosen on these sets.

Deep LDA with unlabelled rows
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``DeepLDATransformer(encoder="mlp", unlabeled=-1)`` leads on images and pen strokes. On text and
cells it is well above the raw columns, but only level with the best peer: Poisson learning with one
label, and self-training with five.

``python -m benchmarks.few_labels pixels text_and_cells``. The three other peers get the principal
components of :ref:`bench-ddcl`, found on all rows. ``LabelSpreading`` has 10 neighbours and
``alpha=0.9``, and self-training wraps the raw model. Poisson learning is ``graphlearning``'s, on 10
neighbours; a new row takes the vote of five.

One label a class:

==========  ======  =====  ================  ===============  =========
data          ours    raw    LabelSpreading    self-training    Poisson
==========  ======  =====  ================  ===============  =========
digits       0.840  0.618             0.772            0.597      0.852
usps         0.925  0.513             0.628            0.473      0.862
mnist10k     0.818  0.466             0.605            0.473      0.788
fashion10k   0.609  0.494             0.547            0.509      0.567
pendigits    0.814  0.616             0.694            0.630      0.810
mean         0.801  0.541             0.649            0.536      0.776
==========  ======  =====  ================  ===============  =========

===============  ======  =====  ================  ===============  =========
data               ours    raw    LabelSpreading    self-training    Poisson
===============  ======  =====  ================  ===============  =========
banking77         0.624  0.548             0.565            0.468      0.651
agnews            0.747  0.584             0.673            0.466      0.753
pbmc700           0.665  0.497             0.628            0.524      0.620
pbmc_3protocols   0.711  0.672             0.607            0.180      0.744
mean              0.687  0.575             0.618            0.409      0.692
===============  ======  =====  ================  ===============  =========

Five labels a class:

==========  ======  =====  ================  ===============  =========
data          ours    raw    LabelSpreading    self-training    Poisson
==========  ======  =====  ================  ===============  =========
digits       0.967  0.880             0.956            0.923      0.948
usps         0.961  0.776             0.870            0.829      0.938
mnist10k     0.913  0.673             0.826            0.738      0.885
fashion10k   0.711  0.661             0.665            0.661      0.673
pendigits    0.933  0.813             0.889            0.814      0.871
mean         0.897  0.760             0.841            0.793      0.863
==========  ======  =====  ================  ===============  =========

===============  ======  =====  ================  ===============  =========
data               ours    raw    LabelSpreading    self-training    Poisson
===============  ======  =====  ================  ===============  =========
banking77         0.788  0.785             0.739            0.799      0.744
agnews            0.824  0.728             0.799            0.794      0.829
pbmc700           0.714  0.722             0.739            0.742      0.758
pbmc_3protocols   0.890  0.875             0.768            0.898      0.796
mean              0.804  0.778             0.761            0.809      0.782
===============  ======  =====  ================  ===============  =========

Kernel VICReg against the raw columns
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

With five labels a class its features are ahead on every set. With all labels they are level, and at
worst 0.013 behind. ``python -m benchmarks.few_labels features`` gives the same logistic regression
both. For TF-IDF (``min_df=2``), "raw" is ``TruncatedSVD(256)``.

===================  ================  ========  ==================  ==========
data                   5 labels: ours    5: raw    all labels: ours    all: raw
===================  ================  ========  ==================  ==========
banking77                       0.804     0.785               0.895       0.893
agnews                          0.800     0.728               0.843       0.838
pbmc700                         0.751     0.722               0.827       0.840
pbmc_3protocols                 0.892     0.875               0.948       0.939
tweet89                         0.985     0.979               0.992       0.992
office_caltech_surf             0.383     0.343               0.645       0.655
mean                            0.769     0.739               0.858       0.860
banking77, TF-IDF               0.601     0.583               0.775       0.780
agnews, TF-IDF                  0.592     0.456               0.814       0.820
===================  ================  ========  ==================  ==========
