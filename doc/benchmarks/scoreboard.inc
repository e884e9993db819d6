.. Written by `python -m benchmarks.scoreboard`.

.. rubric:: Pixels

============  =================  ====================  ======  ======  ================  ==========  ====  =========
data          task               estimator             ours    peer    strongest peer    result      s     s, peer
============  =================  ====================  ======  ======  ================  ==========  ====  =========
fashion10k †  clusters           DDCLClusterer         0.614   0.606   UMAP + mixture    level       1.7   2.3
fashion10k †  10 labels a class  KernelVICRegEmbedder  0.705   0.698   the columns       level       2.7   0.0
fashion10k †  accuracy           DeepLDATransformer    0.782   0.825   SVC               **behind**  1.6   2.2
fashion10k    accuracy           CRVarProClassifier    0.803   0.825   SVC               **behind**  16.3  2.2
fashion10k    accuracy           PMHRobustClassifier   0.812   0.825   SVC               **behind**  3.0   2.2
============  =================  ====================  ======  ======  ================  ==========  ====  =========

.. rubric:: Embeddings

========  =================  ====================  ======  ======  ================  ==========  ===  =========
data      task               estimator             ours    peer    strongest peer    result      s    s, peer
========  =================  ====================  ======  ======  ================  ==========  ===  =========
agnews †  clusters           DDCLClusterer         0.827   0.826   PCA + KMeans      level       1.5  0.1
agnews †  10 labels a class  KernelVICRegEmbedder  0.804   0.837   UMAP              **behind**  1.9  2.1
agnews †  accuracy           DeepLDATransformer    0.866   0.873   SVC               level       0.7  1.7
agnews    accuracy           CRVarProClassifier    0.867   0.873   SVC               level       2.9  1.7
agnews †  accuracy           PMHRobustClassifier   0.872   0.873   SVC               level       2.2  1.7
========  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Word counts

================  =================  ====================  ======  ======  ================  ==========  ====  =========
data              task               estimator             ours    peer    strongest peer    result      s     s, peer
================  =================  ====================  ======  ======  ================  ==========  ====  =========
agnews, TF-IDF †  clusters           DDCLClusterer         0.462   0.510   UMAP + KMeans     **behind**  1.7   2.1
agnews, TF-IDF †  10 labels a class  KernelVICRegEmbedder  0.637   0.616   UMAP              ahead       2.5   2.1
agnews, TF-IDF    accuracy           DeepLDATransformer    0.830   0.834   SVC               level       65.7  4.3
agnews, TF-IDF    accuracy           CRVarProClassifier    0.796   0.834   SVC               **behind**  79.4  4.3
agnews, TF-IDF    accuracy           PMHRobustClassifier   0.837   0.834   SVC               level       2.9   4.3
================  =================  ====================  ======  ======  ================  ==========  ====  =========

.. rubric:: Cells

=================  =================  ====================  ======  ======  ================  ==========  ===  =========
data               task               estimator             ours    peer    strongest peer    result      s    s, peer
=================  =================  ====================  ======  ======  ================  ==========  ===  =========
pbmc_3protocols †  clusters           DDCLClusterer         0.593   0.596   KMeans            level       1.3  0.1
pbmc_3protocols †  10 labels a class  KernelVICRegEmbedder  0.901   0.901   PCA               level       1.7  0.1
pbmc_3protocols †  accuracy           DeepLDATransformer    0.943   0.947   LDA               level       1.0  0.1
pbmc_3protocols    accuracy           CRVarProClassifier    0.931   0.947   LDA               **behind**  2.6  0.1
pbmc_3protocols †  accuracy           PMHRobustClassifier   0.937   0.947   LDA               **behind**  1.7  0.1
=================  =================  ====================  ======  ======  ================  ==========  ===  =========

.. rubric:: Tables

==========  =================  ====================  ======  ======  =================  ==========  ===  =========
data        task               estimator             ours    peer    strongest peer     result      s    s, peer
==========  =================  ====================  ======  ======  =================  ==========  ===  =========
satimage †  clusters           DDCLClusterer         0.695   0.744   UMAP + KMeans      **behind**  1.1  2.2
satimage    10 labels a class  KernelVICRegEmbedder  0.820   0.833   UMAP               **behind**  2.8  2.2
satimage †  accuracy           DeepLDATransformer    0.841   0.902   ExtraTrees         **behind**  0.2  0.2
satimage    accuracy           CRVarProClassifier    0.901   0.902   ExtraTrees         level       0.5  0.2
satimage †  accuracy           PMHRobustClassifier   0.895   0.902   ExtraTrees         level       1.0  0.2
concrete †  R²                 CRVarProRegressor     0.896   0.918   gradient boosting  **behind**  0.2  0.2
concrete †  R²                 PMHRobustRegressor    0.884   0.918   gradient boosting  **behind**  0.8  0.2
==========  =================  ====================  ======  ======  =================  ==========  ===  =========

.. rubric:: Spectra

==================  =================  ====================  ======  ======  ================  ==========  ===  =========
data                task               estimator             ours    peer    strongest peer    result      s    s, peer
==================  =================  ====================  ======  ======  ================  ==========  ===  =========
cassava, year       clusters           DDCLClusterer         0.609   0.694   UMAP + KMeans     **behind**  0.5  0.3
cassava, year       10 labels a class  KernelVICRegEmbedder  0.746   0.774   the columns       **behind**  0.6  0.0
cassava, year       accuracy           DeepLDATransformer    0.937   0.988   ridge             **behind**  0.9  0.0
cassava, year       accuracy           CRVarProClassifier    0.960   0.988   ridge             **behind**  0.8  0.0
cassava, year       accuracy           PMHRobustClassifier   0.845   0.988   ridge             **behind**  0.9  0.0
cassava, pigment    R²                 CRVarProRegressor     0.907   0.909   ridge             level       0.5  0.0
cassava, pigment †  R²                 PMHRobustRegressor    0.924   0.909   ridge             ahead       1.1  0.0
==================  =================  ====================  ======  ======  ================  ==========  ===  =========
