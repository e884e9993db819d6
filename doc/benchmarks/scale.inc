.. _bench-scale:

Speed and scale
---------------

On this machine, the time of one run varies by up to a half, so ratios near 1 mean "level".

Overheads
~~~~~~~~~

``python -m benchmarks.speed``. A step of ``PMHRobustClassifier(strength=0)`` against a bare
torch loop with fused AdamW, on two layers of 256 units and batches of 256, over 15 turns:

===========  ===========  ==============  ============
  ms a step    bare loop    median ratio  quartiles
===========  ===========  ==============  ============
      3.878        3.376           0.989  0.95 to 1.13
===========  ===========  ==============  ============

The same network for 10 epochs on 8,000 rows of mnist10k, against ``MLPClassifier``:

=======  =====  ============  ==========  =================
X            s    time ratio    accuracy    MLPClassifier's
=======  =====  ============  ==========  =================
float64  2.442         0.527       0.963              0.958
float32  1.886         0.843       0.963              0.959
=======  =====  ============  ==========  =================

One epoch on a generated 10,000 x 30,000 matrix at 0.2% density, as the best of two. The ratio
is to an ``MLPClassifier`` with the same layers and batch. ``DeepLDATransformer`` has
``encoder="mlp"``.

===================  =======  =====  =======
estimator            X            s    ratio
===================  =======  =====  =======
PMHRobustClassifier  float64  2.079    0.213
DeepLDATransformer   float64  2.503    0.207
PMHRobustClassifier  float32  1.989    0.266
DeepLDATransformer   float32  2.559    0.344
===================  =======  =====  =======

A default fit on 200 digits, and the slower of ``predict`` and ``transform`` on one row. The
ratios are to a default ``MLPClassifier``.

====================  ========  ===========  =============  ===============
estimator               fit, s    fit ratio    one row, ms    one row ratio
====================  ========  ===========  =============  ===============
DDCLClusterer            0.454        2.560          0.376            1.167
CRVarProRegressor        0.177        0.999          0.309            0.959
DeepLDATransformer       0.184        1.040          0.193            0.600
KernelVICRegEmbedder     0.580        3.276          0.355            1.100
PMHRobustClassifier      0.459        2.590          0.327            1.014
====================  ========  ===========  =============  ===============

``import sklearn_rep`` against importing torch, scikit-learn and skorch, in wall time, as the
best of five new processes:

=====  ==============  =======
    s    dependencies    ratio
=====  ==============  =======
4.751           4.977    0.955
=====  ==============  =======

Against UMAP on Fashion-MNIST
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.versus_umap``, with one seed. It reads Debian's
``dataset-fashion-mnist``. The recipe is the UMAP and mixture of :ref:`bench-ddcl`. DDCL's
time is over the recipe's, and Kernel VICReg's over that UMAP's alone.

======  =========  =================  ===============  ==========  ==========================
  rows    UMAP, s    DDCL time ratio    DDCL accuracy    recipe's    Kernel VICReg time ratio
======  =========  =================  ===============  ==========  ==========================
 10000     17.810              0.274            0.605       0.558                       0.539
 70000    131.245              0.141            0.651       0.618                       0.184
======  =========  =================  ===============  ==========  ==========================

A million rows
~~~~~~~~~~~~~~

``python -m benchmarks.scale million``. Default fits on a memory map of 100 float32 columns,
generated from a bent mixture of ten groups. "GB" is the peak of the whole process, the
0.4 GB of the map included. Quality is on 20,000 new rows: the adjusted Rand index for DDCL,
R² for VarPro, and otherwise accuracy, for Kernel VICReg that of a linear probe. Time hardly
grows because training is bounded; for that reason, neither does quality.

====================  =========  =======  ============  ==========  ========  ===============  =============
estimator               s, 100k    s, 1M    time ratio    GB, 100k    GB, 1M    quality, 100k    quality, 1M
====================  =========  =======  ============  ==========  ========  ===============  =============
DDCLClusterer            31.396   45.627         1.453       0.715     1.245            0.925          0.925
CRVarProRegressor        23.899   30.610         1.281       0.826     1.177            0.981          0.981
DeepLDATransformer        2.566    4.367         1.702       0.772     0.990            0.969          0.969
KernelVICRegEmbedder     30.306   32.040         1.057       0.551     1.038            0.966          0.966
PMHRobustClassifier      17.975   16.349         0.910       0.487     0.852            0.972          0.973
====================  =========  =======  ============  ==========  ========  ===============  =============

Sparse counts
~~~~~~~~~~~~~

``python -m benchmarks.scale sparse_counts``. 50,000 x 20,000 generated word counts at 1%
density, with easy classes. ``DeepLDATransformer`` has ``encoder="mlp"``. It and
``PMHRobustClassifier`` train for one epoch; their default budgets are 10 and 20 times that.

====================  ======  =====  =========
estimator                  s     GB    quality
====================  ======  =====  =========
DDCLClusterer         13.644  0.720      1.000
DeepLDATransformer    39.506  0.722      1.000
KernelVICRegEmbedder  27.711  0.720      1.000
PMHRobustClassifier   25.206  0.746      1.000
====================  ======  =====  =========

The neighbour graph
~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.scale neighbors``. The recall of 10 neighbours, on 50 generated columns,
against pynndescent with its defaults and its compilation left out.

======  ========  ===============  ======  ============
  rows    recall    pynndescent's       s    time ratio
======  ========  ===============  ======  ============
100000     0.985            0.944   5.360         1.316
400000     0.977            0.924  35.510         2.395
======  ========  ===============  ======  ============

pynndescent is faster and misses more. The package keeps its own search, which runs on the
device and needs no numba: a default fit searches at most 200,000 rows.
